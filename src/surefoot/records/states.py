"""A run's state as people are shown it. The command line and the console both ask here."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from surefoot.records.base import Record
from surefoot.records.children import Tally
from surefoot.records.results import RunSummary, State, Write
from surefoot.records.trajectory import Trajectory

StateName = State | Literal["paused", "stalled", "terminated"]

_UNSETTLED = ("unknown", "undo_failed")


class DisplayState(Record):
    name: StateName
    detail: str | None = None
    """Why the run ended, or the kind of thing that it waits for."""
    unsettled_writes: int = 0
    """Those that an ended run has left for a person to check."""
    retried: bool = False


def display_state(run: RunSummary | Trajectory, retry: str | None = None) -> DisplayState:
    """`retry` is the id of the run's retry, which a trajectory does not know."""
    if isinstance(run, RunSummary):
        unsettled, retry = run.unsettled_writes, retry or run.superseded_by
    else:
        unsettled = unsettled_writes(run.writes, *(step.tally for step in run.children))
    waits = [wait.kind for wait in run.waits]
    name: StateName = run.state
    if run.stalled:
        name, waits = "stalled", []
    elif run.stop_reason == "terminated":
        name = "terminated"
    elif run.state == "running" and "pause" in waits:
        name, waits = "paused", []
    return DisplayState(
        name=name,
        detail=next((each for each in (run.stop_reason, *waits) if each not in (None, name)), None),
        unsettled_writes=unsettled if run.finished_at else 0,
        retried=retry is not None,
    )


def unsettled_writes(writes: Iterable[Write], *children: Tally | None) -> int:
    """How many have an unknown outcome or a failed undo, with those of child runs."""
    below = (each.write_states.get(state, 0) for each in children if each for state in _UNSETTLED)
    return sum(write.state in _UNSETTLED for write in writes) + sum(below)
