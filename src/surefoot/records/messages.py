"""The transcript: what is said to a model and by it, in no vendor's format."""

from __future__ import annotations

import base64
import mimetypes
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from surefoot.errors import UsageError
from surefoot.records.base import Json, JsonObject, Record, valid_text


class Image(Record):
    """A picture in a task: an `https:` or `data:` URL."""

    url: str

    @classmethod
    def from_file(cls, path: str | Path) -> Image:
        media_type, _ = mimetypes.guess_type(path)
        if not media_type or not media_type.startswith("image/"):
            raise UsageError(f"{path} is not named like an image. Use a PNG, JPEG, GIF or WebP.")
        return cls.from_bytes(Path(path).read_bytes(), media_type)

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str) -> Image:
        return cls(url=f"data:{media_type};base64,{base64.b64encode(data).decode()}")


class ToolCall(Record):
    """A call that a model asked for."""

    id: str
    name: str
    args: JsonObject = {}
    problem: str | None = None
    """Why the arguments could not be read. Such a call never runs; the model is told this."""


class Message(Record):
    """One entry of a transcript.

    A `custom` message (a plan, a lesson, a score) has a `kind` and `data`. The model sees its
    `content` as a user message, and nothing when that is empty.
    """

    role: Literal["system", "user", "assistant", "tool", "custom"]
    content: str = ""
    images: tuple[Image, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    kind: str | None = None
    data: Json = None
    provider: JsonObject = {}
    """What an endpoint needs back on later turns, such as reasoning or thought signatures."""

    @classmethod
    def user(cls, content: str, *, images: Sequence[Image] = ()) -> Message:
        return cls(role="user", content=valid_text(content), images=tuple(images))

    @classmethod
    def assistant(cls, content: str) -> Message:
        return cls(role="assistant", content=valid_text(content))

    @classmethod
    def result(cls, call: ToolCall, content: str) -> Message:
        return cls(role="tool", content=valid_text(content), tool_call_id=call.id)

    @classmethod
    def custom(cls, kind: str, data: Json = None, *, content: str = "") -> Message:
        return cls(role="custom", kind=kind, data=data, content=valid_text(content))
