"""What the strategies put on record with `ctx.note`. `Draft.among(notes)` reads it back."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar, Self

from pydantic import ValidationError

from surefoot.records.base import Json, Record
from surefoot.records.events import Note


class Noted(Record):
    """The `data` of the notes of one `kind`."""

    kind: ClassVar[str]

    @classmethod
    def of(cls, event: object) -> Self | None:
        """The record in this event, if it holds one. Users' notes may have any kind and data."""
        if not (isinstance(event, Note) and event.kind == cls.kind):
            return None
        try:
            return cls.model_validate(event.data)
        except ValidationError:
            return None

    @classmethod
    def among(cls, events: Iterable[object]) -> list[Self]:
        return [found for found in map(cls.of, events) if found is not None]


class Draft(Noted):
    """The output of one round or trial, and what was said about it."""

    kind = "draft"

    number: int
    output: Json = None
    passed: bool
    feedback: str = ""
    score: float | None = None


class Lesson(Noted):
    """What the model took from a failed trial or path."""

    kind = "lesson"

    number: int
    text: str


class Compaction(Noted):
    """Older turns gave way to a summary. Token counts are estimates."""

    kind = "compaction"

    messages: int
    tokens_before: int
    tokens_after: int
