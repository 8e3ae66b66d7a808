"""The APIs that a model is called through. To add one, subclass `Provider` and list it here."""

from surefoot.activities.llm.providers.anthropic import Anthropic
from surefoot.activities.llm.providers.base import Provider
from surefoot.activities.llm.providers.chat import ChatCompletions
from surefoot.activities.llm.providers.responses import Responses

PROVIDERS: dict[str, Provider] = {
    "chat": ChatCompletions(),
    "responses": Responses(),
    "anthropic": Anthropic(),
}
"""By `Model.api`."""
