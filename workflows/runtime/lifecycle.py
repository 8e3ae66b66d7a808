"""The work that a run has in flight, and what stops it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NoReturn, TypeVar

from temporalio import workflow

from surefoot.records.results import Status
from surefoot.workflows.runtime.parts import Transient
from surefoot.workflows.runtime.scheduler import Scheduler
from surefoot.workflows.runtime.tasks import spawn
from surefoot.workflows.runtime.undo_blocks import UndoBlock, blocks
from surefoot.workflows.tools.ledger import Ledger

T = TypeVar("T")

# Temporal ends a run at 51,200 events or 50 MB. This leaves room to finish what is in flight.
_MOST_EVENTS = 49_000
_MOST_BYTES = 44_000_000
_EVENTS_PER_CALL = 9


@dataclass(frozen=True)
class Halt:
    status: Status
    reason: str
    why: str
    stuck_at: tuple[str, ...] = ()


@dataclass(frozen=True)
class CallInFlight:
    describe: Callable[[], str]
    blocks: tuple[UndoBlock, ...]


class Lifecycle(Transient):
    """A run continues as new only when nothing is in flight and nothing has stopped it."""

    def __init__(self, scheduler: Scheduler, ledger: Ledger) -> None:
        self._scheduler, self._ledger = scheduler, ledger
        self.flights: dict[asyncio.Task[Any], CallInFlight] = {}
        self.body: asyncio.Task[Any] | None = None
        self.halted: Halt | None = None
        self.over = False
        """Whether the root has returned or waits to continue as new, so that no work may begin."""
        self.deadline: datetime | None = None
        self.stall: Exception | None = None

    def launch(
        self, work: Callable[[], Coroutine[Any, Any, T]], describe: Callable[[], str]
    ) -> asyncio.Task[T]:
        """Start a call, if the run may go on. Each call is a task, so that a stop can reach it."""
        self.check_open()
        task = spawn(work())
        self.flights[task] = CallInFlight(describe, blocks.get())
        task.add_done_callback(self.flights.pop)
        return task

    def check_open(self) -> None:
        if self._scheduler.abandoned:
            raise GeneratorExit
        if self.halted or self.over or any(block.closed for block in blocks.get()):
            raise asyncio.CancelledError
        if self.deadline and workflow.now() >= self.deadline:
            self.halt(self.out_of_time())
            raise asyncio.CancelledError
        info = workflow.info()
        to_come = _EVENTS_PER_CALL * (len(self.flights) + self._ledger.undoable)
        if (
            info.get_current_history_length() + to_come > _MOST_EVENTS
            or info.get_current_history_size() > _MOST_BYTES
        ):
            self.stop("history_limit", _why_full(len(self.flights)))

    def out_of_time(self) -> Halt:
        return Halt("stopped", "deadline", f"The deadline passed at {self.deadline:%F %T} UTC.")

    def stop(self, reason: str, why: str, *stuck_at: str) -> NoReturn:
        """A gate stops the run."""
        self.halt(Halt("stopped", reason, why, stuck_at))
        raise asyncio.CancelledError

    def halt(self, halt: Halt) -> None:
        """End all work. The first cause stands."""
        if self.halted or (self.body and self.body.done()):
            return
        in_flight = (flight.describe() for flight in self.flights.values())
        self.halted = Halt(halt.status, halt.reason, halt.why, (*halt.stuck_at, *in_flight))
        self.cancel_calls()
        if self.body:
            self.body.cancel()

    def cancel_calls(self, block: UndoBlock | None = None) -> list[asyncio.Task[Any]]:
        tasks = [task for task, f in self.flights.items() if block is None or block in f.blocks]
        for task in tasks:
            task.cancel()
        return tasks

    def stall_with(self, error: Exception) -> NoReturn:
        """Fail the workflow task, so that the run waits for code that can replay it."""
        self.stall = self.stall or error
        raise asyncio.CancelledError from None


def _why_full(calls: int) -> str:
    if 2 * _EVENTS_PER_CALL * calls < _MOST_EVENTS:
        return "The run's history is about to reach Temporal's limit."
    return (
        f"The run asked for more than {calls:,} calls at once, which one Temporal history cannot "
        "hold. Use ctx.map, which gives each item a run of its own."
    )
