"""The one state object of a run, shared by everything under its root."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NoReturn, TypeVar

from temporalio import workflow

from surefoot.definitions.app import App
from surefoot.definitions.strategy_settings import Unreplayable
from surefoot.definitions.tool_definition import ToolDefinition
from surefoot.records.base import JsonObject, canonical, digest
from surefoot.records.deltas import DeltaWriter
from surefoot.records.events import Event
from surefoot.records.results import Status
from surefoot.records.wire import Fingerprint
from surefoot.workflows.approvals.duplicates import Duplicates
from surefoot.workflows.approvals.inbox import Inbox
from surefoot.workflows.gates.budget import Budget
from surefoot.workflows.replay.fork_replay import ForkReplay
from surefoot.workflows.replay.patches import Patches
from surefoot.workflows.replay.rewording import Rewording
from surefoot.workflows.runtime.observer import Observer
from surefoot.workflows.runtime.scheduler import Scheduler
from surefoot.workflows.runtime.tasks import spawn
from surefoot.workflows.runtime.visibility import Visibility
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


@dataclass(eq=False)
class UndoBlock:
    """An `undoing` block."""

    steps: list[int] = field(default_factory=list)
    committed: int = 0
    """How many of the first steps are no longer to be undone."""
    pivots: set[str] = field(default_factory=set)
    """The tools whose call commits the block."""
    closed: bool = False

    @property
    def uncommitted(self) -> list[int]:
        return self.steps[self.committed :]

    def commit(self) -> None:
        self.committed = len(self.steps)


blocks: ContextVar[tuple[UndoBlock, ...]] = ContextVar("blocks", default=())
"""The `undoing` blocks around the current code. Tasks inherit them."""


@dataclass(frozen=True)
class CallInFlight:
    describe: Callable[[], str]
    blocks: tuple[UndoBlock, ...]


class RunState:
    def __init__(self, app: App) -> None:
        info = workflow.info()
        self.app = app
        self.id = info.workflow_id
        self.caller: JsonObject | None = None
        self.started_at: datetime = info.workflow_start_time
        self.execution = info.original_execution_run_id
        """The execution that writes may begin in. After a reset it is not the current one."""
        self.patches = Patches()
        self.scheduler = Scheduler(lambda event: self.inbox.replayed(event))
        self.budget = Budget(None, None)
        self.visibility = Visibility(self.budget)
        self.inbox: Inbox = Inbox(self.note, self.scheduler, self.visibility)
        self.ledger = Ledger()
        self.undo_tools: dict[int, ToolDefinition | None] = {}
        """By step: today's tool, which a worker may not find by its name."""
        self.duplicates = Duplicates()
        self.rewording = Rewording()
        self.conversation: str | None = None
        self.fork = ForkReplay(self)
        self.prompts = DeltaWriter()
        self.setups: dict[str, int] = {}
        self.reserving = asyncio.Lock()
        self.resolving = asyncio.Lock()
        self.sent: list[str] = []
        self.steps = 0
        self.calls_done = 0
        self.latest: deque[str] = deque(maxlen=5)
        self.flights: dict[asyncio.Task[Any], CallInFlight] = {}
        self.open_blocks: list[UndoBlock] = []
        self.carried_blocks: list[UndoBlock] = []
        """Those that were open at the last checkpoint, until the root enters them again."""
        self.undoing = 0
        self.body: asyncio.Task[Any] | None = None
        self.halted: Halt | None = None
        self.over = False
        """Whether the root has returned or waits to continue as new, so that no work may begin."""
        self.deadline: datetime | None = None
        self.stall: Exception | None = None
        self.observer: Observer | None = None

    def note(self, event: Event) -> None:
        if not self.scheduler.abandoned:
            self.scheduler.note(event)
            self.visibility.show(event)
            if self.observer:
                self.observer.saw(event)

    def next_step(self) -> int:
        self.steps += 1
        return self.steps

    def stable_id(self, *parts: object) -> str:
        """An id that is the same on replay and after a reset, and different in every other run."""
        return digest(canonical([workflow.info().first_execution_run_id, *parts]))

    def check_id(self, what: object, call_digest: str) -> str | None:
        """The id of a check whose recorded result must never go to another call."""
        return f"check-{what}-{call_digest[:10]}" if self.patches.applies("call-identity") else None

    def is_reworded(self, step: int, now: Fingerprint, recorded: Fingerprint | None) -> bool:
        """Stalls the run if the recorded answer is that to another prompt or question."""
        try:
            return self.rewording.answered(step, now, recorded)
        except Unreplayable as error:
            self.stall = self.stall or error
            raise asyncio.CancelledError from None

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
        if self.scheduler.abandoned:
            raise GeneratorExit
        if self.halted or self.over or any(block.closed for block in blocks.get()):
            raise asyncio.CancelledError
        if self.deadline and workflow.now() >= self.deadline:
            self.halt(self.out_of_time())
            raise asyncio.CancelledError
        info = workflow.info()
        to_come = _EVENTS_PER_CALL * (len(self.flights) + self.ledger.undoable)
        if (
            info.get_current_history_length() + to_come > _MOST_EVENTS
            or info.get_current_history_size() > _MOST_BYTES
        ):
            self.stop("history_limit", "The run's history is about to reach Temporal's limit.")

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

    @property
    def quiet(self) -> bool:
        return not (self.flights or self.undoing or self.inbox.busy or self.scheduler.writing)
