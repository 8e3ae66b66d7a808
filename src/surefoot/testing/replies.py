"""What a scripted model can say."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeAlias

from pydantic import BaseModel

from surefoot.records.base import JsonObject, to_json, to_text
from surefoot.records.messages import Message, ToolCall


def call(tool: str, /, **args: Any) -> ToolCall:
    """A scripted model's call of a tool. A list of them is one turn's parallel calls."""
    return ToolCall(id="", name=tool, args=to_json(args))


@dataclass(frozen=True)
class HttpReply:
    """An HTTP response exactly as given: an error, a recording, or something broken.

    A dict is sent as JSON. The pieces of a list are sent one by one, each after `pause`.
    `broken` drops the connection after the last of them.
    """

    status: int = 200
    body: str | bytes | JsonObject | Sequence[str | bytes] = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    content_type: str = "application/json"
    pause: timedelta = timedelta(0)
    broken: bool = False


@dataclass(frozen=True)
class Streamed:
    """A reply sent word by word, each after `pause`, that breaks off after `break_after` words."""

    reply: Said
    pause: timedelta = timedelta(0)
    break_after: int | None = None


Said: TypeAlias = str | ToolCall | Sequence[ToolCall] | Message | BaseModel | JsonObject
Reply: TypeAlias = Said | HttpReply | Streamed
Script: TypeAlias = Sequence[Reply] | Callable[..., Reply | Awaitable[Reply]]


def as_message(said: object) -> Message:
    match said:
        case Message():
            return said
        case str():
            return Message.assistant(said)
        case ToolCall():
            return Message(role="assistant", tool_calls=(said,))
        case [ToolCall(), *_]:
            return Message.model_validate({"role": "assistant", "tool_calls": said})
        case BaseModel() | dict():
            return Message.assistant(to_text(to_json(said)))
    raise TypeError(
        f"{said!r:.80} is not a reply. Give text, call(...), a list of calls, a dict or a model."
    )
