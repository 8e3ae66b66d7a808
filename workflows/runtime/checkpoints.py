"""When the root may continue as new, and what it finds when it has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import TypeAdapter
from temporalio import workflow

from surefoot.definitions.shapes import shape_of
from surefoot.errors import UsageError
from surefoot.records.base import Json, Record, to_json
from surefoot.records.messages import Message
from surefoot.records.wire import AgentChange, Snapshot
from surefoot.workflows.gates.loops import LoopGate
from surefoot.workflows.runtime.state import RunState
from surefoot.workflows.runtime.tasks import users_tasks
from surefoot.workflows.runtime.undo_blocks import UndoBlock, blocks

T = TypeVar("T")

# Well under Temporal's limits, since a worker that takes over replays all of this.
_LONG_EVENTS = 2_000
_LONG_BYTES = 4_000_000


class Conversation(Record):
    """What a derived context holds. The root's is in the `Snapshot` itself."""

    transcript: tuple[Message, ...]
    loop: LoopGate
    heard: int
    task_at: int


class Frame(Record):
    """One context at a checkpoint. This is stored, and so is each built-in strategy's `state`."""

    state: Json = None
    conversation: Conversation | None = None
    agent: AgentChange | None = None
    inner: Frame | None = None
    """The part of the work in which the checkpoint was taken, such as a trial."""


class Checkpoints:
    """Those of the root, or of a part that a built-in strategy has nested in it."""

    def __init__(self, run: RunState, carry: Snapshot | None) -> None:
        self._run = run
        self._saved = Frame(state=carry.state) if carry else None
        self._first_step = run.steps.count
        self._restored = False
        self._restartable = False
        self._root = self
        self._outer: Checkpoints | None = None
        self._built_in = False
        self._snapshot: Callable[[], Frame | None] = Frame
        self._progress: object = None
        self._saved_part: Frame | None = None
        self.taken: tuple[Json] | None = None
        """The state, once the run is to continue as new."""

    def start_here(self) -> None:
        """The steps so far were no part of the work that a restart takes up."""
        self._first_step = self._run.steps.count

    def start_over(self) -> None:
        """Another agent takes over, and nothing that was saved is its own."""
        self._saved = self._progress = None
        self._restored = self._restartable = False
        self.start_here()

    def attach(self, snapshot: Callable[[], Frame | None], *, built_in: bool) -> Frame | None:
        """Begin a strategy in the context that `snapshot` saves. Returns what it last saved."""
        self._snapshot, self._built_in = snapshot, built_in
        # `ReAct` at the root stores a bare `True`.
        if built_in and not self._outer and self._saved and isinstance(self._saved.state, dict):
            self._saved = Frame.model_validate(self._saved.state)
        self._saved_part = self._saved.inner if self._saved else None
        return self._saved

    def nest(self) -> Checkpoints | None:
        if not self._built_in:
            return None
        part = Checkpoints(self._run, None)
        part._root, part._outer = self._root, self
        part._saved, self._saved_part = self._saved_part, None
        return part

    @property
    def resumed(self) -> bool:
        return self._built_in and self._saved is not None

    def progress(self, fresh: T) -> T:
        if self._built_in and self._saved:
            fresh = TypeAdapter(type(fresh)).validate_python(self._saved.state)
        self._progress = fresh
        return fresh

    def restore(self, kind: Any) -> Any:
        # Code that asks late, or second, is nested in other work that a restart would repeat.
        self._restartable = not self._restored and self._run.steps.count == self._first_step
        self._restored = True
        if not (self._restartable and self._saved):
            return None
        return shape_of(kind).restore(self._saved.state)

    def block(self) -> UndoBlock:
        """A new block. Those entered first after a restart are the ones that were open before."""
        return self._run.undo.carried.pop(0) if self._run.undo.carried else UndoBlock()

    async def take(self, state: object) -> None:
        if self._outer:
            if self._restartable and self._due():
                await self._take(lambda: self._frames(to_json(state)))
            return
        if not self._restored:
            raise UsageError(
                "ctx.checkpoint restarts a flow from its top, which must then skip what is done. "
                "Begin the flow with `state = ctx.restore(YourState)`."
            )
        self._run.lifecycle.check_open()
        if _long() and self._restartable:
            await self._take(lambda: (to_json(state),))

    def due(self) -> bool:
        return self._built_in and self._due()

    async def take_progress(self) -> None:
        if self.due():
            await self._take(lambda: self._frames(self._dumped()))

    def _due(self) -> bool:
        run = self._run
        # A checkpoint at the place where the run has just resumed would repeat for ever.
        moved = run.steps.count > self._root._first_step
        return moved and _long() and run.patches.applies("strategy-gates")

    async def _take(self, save: Callable[[], tuple[Json] | None]) -> None:
        run = self._run
        run.lifecycle.check_open()
        if users_tasks() and run.patches.applies("checkpoint-waits"):
            # A task that is left with no activity to wait for may never end without the caller.
            await workflow.wait_condition(lambda: not run.scheduler.working)
            run.lifecycle.check_open()
            if users_tasks():
                return
        if not (run.lifecycle.flights or run.undo.running) and (saved := save()):
            self._root.taken, run.undo.at_checkpoint = saved, blocks.get()
            run.lifecycle.over = True
            await workflow.wait_condition(lambda: False)

    def _frames(self, state: Json, inner: Frame | None = None) -> tuple[Json] | None:
        """This context's frame inside those around it, unless one of them cannot be saved."""
        if (frame := self._snapshot()) is None:
            return None
        frame = frame.model_copy(update={"state": state, "inner": inner})
        if self._outer:
            return self._outer._frames(self._outer._dumped(), frame)
        return (to_json(frame),)

    def _dumped(self) -> Json:
        return TypeAdapter(type(self._progress)).dump_python(self._progress, mode="json")


def _long() -> bool:
    info = workflow.info()
    return (
        info.get_current_history_length() > _LONG_EVENTS
        or info.get_current_history_size() > _LONG_BYTES
        or info.is_continue_as_new_suggested()
    )
