"""What a run keeps about its children, and about being one."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from temporalio import workflow

from surefoot.records.base import Json
from surefoot.records.children import Tally
from surefoot.records.wire import RunSetup, Start
from surefoot.workflows.children import signals
from surefoot.workflows.runtime.parts import Part
from surefoot.workflows.runtime.tasks import spawn

if TYPE_CHECKING:
    from surefoot.workflows.runtime.state import RunState


class Children(Part):
    def __init__(self, run: RunState) -> None:
        self._run = run
        self.tally: Tally | None = None
        """Of those that have ended. `None` until the run has prepared its first child."""
        self.steps: set[asyncio.Task[Any]] = set()
        """Each `ctx.start` and `ctx.map` that is open."""
        self.batches: dict[str, Callable[[int], None]] = {}
        """By the id of each open batch: who is told how many items it has left."""
        self.slots = 0
        """In a batch: how many items it has been told that it may run at once."""

    def restore(self, start: Start, setup: RunSetup) -> None:
        if start.carry and start.carry.children:
            self.tally = start.carry.children
            self.begin_claiming()
        if start.carry and start.inherited and start.carry.usage.turns:
            spawn(self._give_back())  # The last execution may have been asked to.

    def snapshot(self) -> dict[str, Any]:
        return {"children": self.tally}

    def begin_claiming(self) -> str:
        """A run and its children cannot see each other's writes, so all claim their calls."""
        info = self._run.info
        info.conversation = info.conversation or workflow.info().first_execution_run_id
        return info.conversation

    def add(self, tally: Tally) -> None:
        self.tally = (self.tally or Tally()) + tally

    async def all_ended(self) -> None:
        if self.steps:
            await workflow.wait_condition(lambda: not self.steps)

    def receive(self, given: Json) -> None:
        match message := signals.read(given):
            case signals.Draw():
                self._run.leases.receive(message)
            case signals.Grant():
                self._run.allowance.receive(message)
            case signals.Recall():
                spawn(self._give_back())
            case signals.Unfinished(child=child, count=count) if child in self.batches:
                self.batches[child](count)
            case signals.Slots(count=count):
                self.slots = max(self.slots, count)

    async def _give_back(self) -> None:
        # Until the run has begun, it does not know what it has spent.
        await workflow.wait_condition(lambda: self._run.lifecycle.body is not None)
        await self._run.allowance.give_back()
