"""The transcript: what is said to a model and by it, in no vendor's format."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from surefoot.records.attachments import Attachment
from surefoot.records.attachments import File as File
from surefoot.records.attachments import Image as Image
from surefoot.records.base import Json, JsonObject, Record, valid_text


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
    files: tuple[File, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    kind: str | None = None
    data: Json = None
    provider: JsonObject = {}
    """What an endpoint needs back on later turns, such as reasoning or thought signatures."""

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        return (*self.images, *self.files)

    def with_attachments(self, attached: Sequence[Attachment]) -> Message:
        images = tuple(each for each in attached if isinstance(each, Image))
        files = tuple(each for each in attached if isinstance(each, File))
        return self.model_copy(update={"images": images, "files": files})

    @classmethod
    def user(
        cls, content: str, *, images: Sequence[Image] = (), files: Sequence[File] = ()
    ) -> Message:
        return cls(
            role="user", content=valid_text(content), images=tuple(images), files=tuple(files)
        )

    @classmethod
    def assistant(cls, content: str) -> Message:
        return cls(role="assistant", content=valid_text(content))

    @classmethod
    def result(cls, call: ToolCall, content: str) -> Message:
        return cls(role="tool", content=valid_text(content), tool_call_id=call.id)

    @classmethod
    def custom(cls, kind: str, data: Json = None, *, content: str = "") -> Message:
        return cls(role="custom", kind=kind, data=data, content=valid_text(content))
