"""How a run ended."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, Literal, TypeVar

from surefoot.errors import RunError
from surefoot.records.base import JsonObject, Record
from surefoot.records.models import Usage
from surefoot.records.requests import Request
from surefoot.records.specs import Effect
from surefoot.records.waits import Wait

T_co = TypeVar("T_co", covariant=True)

Status = Literal["completed", "stopped", "failed", "cancelled"]
State = Literal["running", "waiting"] | Status


class Write(Record):
    """A call that changed something, or may have."""

    run_id: str
    step: int
    tool: str
    args: JsonObject
    given: JsonObject | None = None
    """The arguments before they were validated, if that changed them."""
    effect: Effect
    state: Literal["running", "stands", "unknown", "not_happened", "undone", "undo_failed"]
    approved_by: tuple[str, ...] = ()
    note: str = ""
    reused: bool = False
    """Whether the run is a fork, and was given this call's result by the run that made it."""
    undone_past: int | None = None
    """The step of a later irreversible call that was not undone, though this one was."""


@dataclass(frozen=True)
class Result(Generic[T_co]):
    run_id: str
    status: Status
    stop_reason: str | None
    report: str
    """What was done, where the run stuck, what stands and what to do next. Empty if all is well."""
    usage: Usage
    writes: tuple[Write, ...]
    _output: T_co = field(repr=False)
    superseded_by: str | None = None
    """The id of this run's retry, if it had one when the result was read."""
    agent: str | None = None
    """The agent that answered, or that had the conversation last. `None` for a flow."""

    @property
    def output(self) -> T_co:
        if self.status != "completed":
            raise RunError(self.report)
        return self._output


class RunSummary(Record):
    """One line of a list of runs."""

    id: str
    name: str
    state: State
    task: str = ""
    """The beginning of the task."""
    caller: JsonObject | None = None
    started_at: datetime
    finished_at: datetime | None = None
    stop_reason: str | None = None
    usage: Usage | None = None
    """Known once the run has ended."""
    pending: tuple[Request, ...] = ()
    superseded_by: str | None = None
    """The id of this run's retry."""
    parent: str | None = None
    """The run that started this one, if it is a child run."""
    waits: tuple[Wait, ...] = ()
    """Some of what the run is waiting for, other than people. Its trajectory has all."""
    unsettled_writes: int = 0
    """How many writes the run left with an unknown outcome or a failed undo."""
    stalled: str | None = None
    """As in its trajectory. It takes a call for each open run, so `Client.runs` leaves it out."""
