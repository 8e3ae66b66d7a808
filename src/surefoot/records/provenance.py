"""The places that a value can come from."""

from __future__ import annotations

from typing import Literal, TypeAlias

from surefoot.records.base import JsonObject, Known, Record

PlaceKind = Literal[
    "task",
    "message",
    "caller",
    "code",
    "edit",
    "answer",
    "result",
    "error",
    "event",
    "model",
    "parent",
    "child",
    "unknown",
]

_WORDS: dict[PlaceKind, str] = {
    "task": "the task",
    "message": "a user's message",
    "caller": "the caller",
    "code": "the code",
    "edit": "an edit by {name}",
    "answer": "an answer by {name}",
    "result": "the result of {name}",
    "error": "an error of {name}",
    "event": "the event {name}",
    "model": "a model's text",
    "parent": "the task, from no place that the parent run trusts",
    "child": "the result of a child run",
    "unknown": "earlier steps that are no longer kept",
}


class Place(Record):
    """Where a value appeared before a call was made with it."""

    kind: PlaceKind
    trusted: bool
    name: str | None = None
    """The tool, the event or the person."""
    step: int | None = None
    run_id: str | None = None
    """Set if it was in an earlier run of the conversation."""

    def describe(self) -> str:
        where = [f"step {self.step}"] * bool(self.step) + [f"run {self.run_id}"] * bool(self.run_id)
        what = _WORDS[self.kind].format(name=self.name)
        return f"{what} ({' of '.join(where)})" if where else what


Provenance: TypeAlias = dict[str, Known[Place]]
"""By dotted path, such as `payments.0.id`: the places of each value in a call's arguments."""

Trusted: TypeAlias = tuple[str, ...] | None
"""The texts that are trusted in a child's task or result. `None` if its run saw nothing else."""


class Source(Record):
    """Something that a run has seen, or else a write that it has begun."""

    place: Place | None = None
    """`None` for a write, which has no text. A later read may return its arguments."""
    text: str = ""
    args: JsonObject = {}
    """Those of the write, or of the call that the text came from and may merely repeat."""
