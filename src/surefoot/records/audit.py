"""The rows of an audit trail. People keep these for years: add fields, but never change one."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from surefoot.records.base import Json, JsonObject, Record
from surefoot.records.requests import RequestKind
from surefoot.records.results import State
from surefoot.records.specs import Effect


class AuditDecision(Record):
    """One decision as it was sent, and what became of it."""

    request_id: str
    by: str | None = None
    at: datetime
    """When Temporal accepted it."""
    outcome: str
    """How it settled the request, or `counted` towards the quorum, `ignored`, or still `queued`."""
    ignored_because: str | None = None
    approved: bool | None = None
    edit: JsonObject | None = None
    happened: bool | None = None
    result: Json = None
    answer: Json = None
    reason: str = ""
    signature: str | None = None
    statement: str | None = None
    """The text that the signature is of, if the run checked it."""
    public_key: str | None = None
    """The key that the run checked it with. Runs of 0.1.0 did not record that."""

    @property
    def counts(self) -> bool:
        return self.outcome not in ("ignored", "queued")


class AuditRow(Record):
    """A write or a request."""

    id: str
    """The same in every export, so that a later state of the row can replace an earlier one."""
    kind: Literal["write"] | RequestKind
    started_at: datetime
    updated_at: datetime
    """When it last changed."""
    namespace: str
    run_id: str
    name: str
    """Of the run's agent or flow."""
    parent: str | None = None
    """The id of the run that started this one, if it is a child run."""
    run_state: State
    caller: JsonObject | None = None
    step: int
    path: tuple[str, ...] = ()
    tool: str | None = None
    effect: Effect | None = None
    """Of a write."""
    args: JsonObject = {}
    question: str | None = None
    outcome: str
    """A write's `state`. For a request, how it was settled, or `open`."""
    result: Json = None
    """What a write returned, or the answer to a question."""
    note: str = ""
    """What went wrong with the call, if anything did."""
    request_id: str | None = None
    """For a write, that of its last approval. So are the next two."""
    quorum: int | None = None
    signed: bool = False
    approved_by: tuple[str, ...] = ()
    decisions: tuple[AuditDecision, ...] = ()
    """For a write, those of all the requests about it."""
