"""What an API must supply to be a value of `Model(api=)`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, TypeAlias

from surefoot.activities.llm.address import Address, Service
from surefoot.activities.llm.failures import Failure
from surefoot.activities.llm.prompt import Prompt
from surefoot.activities.llm.reply_builder import ReplyBuilder
from surefoot.records.base import JsonObject

if TYPE_CHECKING:
    import httpx2

Send: TypeAlias = Callable[[Address, bytes], Awaitable["httpx2.Response"]]
"""Posts a body once, with the address's credentials. Returns the open response, of any status."""


class Provider(ABC):
    """Retries, fallbacks, timeouts and the framing of a stream are the same for every provider."""

    service: Service
    path: str
    """Where requests go, below the base URL."""
    extra: str | None = None
    """The optional package that `connect` imports, and the extra of that name."""

    @abstractmethod
    def build_request(self, prompt: Prompt) -> JsonObject:
        """The request's body, without the model's `extra_body`."""

    @abstractmethod
    def reply_builder(self, prompt: Prompt, on_text: Callable[[str], None] | None) -> ReplyBuilder:
        """What reads one reply, whether it comes whole or as a stream."""

    @abstractmethod
    def classify_error(self, status: int, body: str, headers: Mapping[str, str]) -> Failure:
        """The failure that an HTTP error stands for."""

    @abstractmethod
    def connect(self, http: httpx2.AsyncClient) -> Send:
        """Runs once, in a thread, so slow imports belong here. `http` is the worker's pool."""
