"""An agent behind a chat page, and its model: the user's message says what the model does."""

import json
from datetime import timedelta

from pydantic import BaseModel

from surefoot import Agent, Approval, Context, Message, Request, ask_person, flow, tool
from surefoot.testing import HttpReply, Streamed, call
from tests.support import Ledger

TYPING = timedelta(milliseconds=40)
STORY = " ".join(f"word{number}" for number in range(30))


class Address(BaseModel):
    city: str


@tool(effect="read")
def balance() -> int:
    return 120


@tool(effect="read")
def risk_score() -> str:
    return "secret: likely fraud"


@tool(effect="idempotent")
def tell_staff(request: Request) -> None:
    pass


@tool(effect="irreversible", approval=Approval(on_request=tell_staff))
def pay(invoice: str, cents: int) -> str:
    Ledger().add(invoice, cents)
    return f"Paid {cents}."


@tool(effect="irreversible", approval=Approval(approvers=["ana", "cfo"], quorum=2, editable=False))
def wire(cents: int) -> str:
    Ledger().add("wire", cents)
    return "Wired."


@tool(effect="irreversible", approval=Approval(timeout=timedelta(milliseconds=1)))
def hurry() -> None:
    Ledger().add("hurry")


@tool(effect="irreversible")
def ship(to: Address) -> None:
    raise ConnectionError("The line went dead.")


@flow
async def settle(ctx: Context) -> str:
    """Wait for the bank."""
    ctx.status("Waiting for the bank")
    return await ctx.wait_for("settled", output=str)


clerk = Agent("clerk", description="Pays.", tools=[pay])
concierge = Agent(
    "concierge",
    instructions="Serve the customer.",
    tools=[balance, risk_score, pay, wire, hurry, ship, settle, ask_person, clerk],
)


def calls(*made, saying=""):
    """A user's message that has the model make these calls, and then repeat their results."""
    return json.dumps({"saying": saying, "calls": [[each.name, each.args] for each in made]})


def model(messages):
    at = max(index for index, message in enumerate(messages) if message.role == "user")
    said, results = messages[at].content, [m.content for m in messages[at:] if m.role == "tool"]
    if said == "fail":
        return HttpReply(400, {"error": {"message": "secret: the key is wrong"}})
    if said == "story":
        return Streamed(STORY, pause=TYPING)
    if not said.startswith("{"):
        return "Heard: " + " | ".join(m.content for m in messages if m.role == "user")
    script = json.loads(said)
    if results:
        answer = " ".join(results)
        return Streamed(f"{answer} {STORY}", pause=TYPING) if script["saying"] else answer
    made = [call(name, **args) for name, args in script["calls"]]
    return Message(role="assistant", content=script["saying"], tool_calls=made)
