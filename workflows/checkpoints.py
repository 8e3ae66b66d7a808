"""When the root may continue as new, and what it finds when it has."""

from __future__ import annotations

from typing import Any

from temporalio import workflow

from surefoot.definitions.shapes import shape_of
from surefoot.errors import UsageError
from surefoot.records.base import Json, to_json
from surefoot.records.wire import Carry
from surefoot.workflows.state import Block, RunState, blocks
from surefoot.workflows.tasks import users_tasks

# Well under Temporal's limits, since a worker that takes over replays all of this.
_LONG_EVENTS = 2_000
_LONG_BYTES = 4_000_000


class Checkpoints:
    def __init__(self, run: RunState, carry: Carry | None) -> None:
        self._run = run
        self._carry = carry
        self._first_step = run.steps
        self._restored = False
        self._restartable = False
        self.taken: tuple[Json, tuple[Block, ...]] | None = None
        """The state and the open blocks, once the run is to continue as new."""

    def restore(self, kind: Any) -> Any:
        # Code that asks late, or second, is nested in other work that a restart would repeat.
        self._restartable = not self._restored and self._run.steps == self._first_step
        self._restored = True
        if not (self._restartable and self._carry):
            return None
        return shape_of(kind).restore(self._carry.state)

    def block(self) -> Block:
        """A new block. Those entered first after a restart are the ones that were open before."""
        return self._run.carried_blocks.pop(0) if self._run.carried_blocks else Block()

    async def take(self, state: object) -> None:
        run, info = self._run, workflow.info()
        if not self._restored:
            raise UsageError(
                "ctx.checkpoint restarts a flow from its top, which must then skip what is done. "
                "Begin the flow with `state = ctx.restore(YourState)`."
            )
        run.check_open()
        long = (
            info.get_current_history_length() > _LONG_EVENTS
            or info.get_current_history_size() > _LONG_BYTES
            or info.is_continue_as_new_suggested()
        )
        if not (long and self._restartable):
            return
        if users_tasks() and run.patches.applies("checkpoint-waits"):
            # A task that is left with no activity to wait for may never end without the caller.
            await workflow.wait_condition(lambda: not run.journal.working)
            run.check_open()
            if users_tasks():
                return
        if not (run.flights or run.undoing):
            self.taken, run.over = (to_json(state), blocks.get()), True
            await workflow.wait_condition(lambda: False)
