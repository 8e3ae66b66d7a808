"""A translation: one model call, and no loop.

export SUREFOOT_MODEL=gpt-5-mini OPENAI_API_KEY=...
python examples/translate.py "Your parcel is on its way."
surefoot run examples/translate.py "Your parcel is on its way."
"""

import sys

import surefoot
from surefoot import Agent
from surefoot.strategies import Single

translate = Agent(
    "translate",
    instructions="Translate the user's text into Chinese. Reply with the translation alone.",
    strategy=Single(),
)

if __name__ == "__main__":
    text = " ".join(sys.argv[1:]) or "Your parcel is on its way."
    try:
        print(surefoot.run_sync(translate, text).output)
    except surefoot.SurefootError as error:
        sys.exit(str(error))
