"""A child's part of its parent's budget. It begins with none, and draws more as calls need it."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from temporalio import workflow

from surefoot.records.wire import RunSetup, Start
from surefoot.workflows.children import signals
from surefoot.workflows.children.signals import Draw, Grant
from surefoot.workflows.gates.budget import Amount, Budget, in_flight
from surefoot.workflows.runtime.parts import Transient
from surefoot.workflows.runtime.tasks import is_cancelled

if TYPE_CHECKING:
    from surefoot.workflows.runtime.state import RunState


class Allowance(Transient):
    def __init__(self, run: RunState) -> None:
        self._run = run
        self.budget = Budget(None, None)
        self.parent: str | None = None
        """The workflow that pays. A child that a person has retried or forked has none."""
        self._turn = asyncio.Lock()
        self._draws = 0
        self._grant: Grant | None = None
        self._fell_short = False
        self._refused: Amount | None = None

    def restore(self, start: Start, setup: RunSetup) -> None:
        if start.inherited and (parent := workflow.info().parent):
            self.parent = parent.workflow_id
            self.budget = Budget(0, 0 if start.inherited.capped_in_dollars else None)
            self.budget.spent = self._run.budget.spent

    def receive(self, grant: Grant) -> None:
        self._grant = grant

    async def draw(self, need: Amount) -> None:
        """Return once there is room for the need, or when asking again would be of no use.

        With calls in flight, the run takes what the parent has now, and then waits for its own
        calls. With none, the parent waits for the others', so that a refusal is final.
        """
        async with self._turn:
            while not (self.budget.free.covers(need) or self._was_refused(need)):
                idle = not in_flight([self.budget])
                if self._fell_short and not idle:
                    return
                id = await self._send(need)
                await workflow.wait_condition(lambda id=id: self._granted(id))  # type: ignore[misc]
                assert self._grant
                self._set_limit(self._grant.total)
                self._fell_short = not self.budget.free.covers(need)
                if self._fell_short and idle:
                    self._refused = need

    async def give_back(self) -> None:
        while self.parent:
            async with self._turn:
                if not in_flight([self.budget]):
                    await self._send(None)
                    return
            await self._run.leases.wait_for_room([self.budget])

    def _was_refused(self, need: Amount) -> bool:
        return self._refused is not None and need.covers(self._refused)

    def _granted(self, id: str) -> bool:
        return self._grant is not None and self._grant.draw == id

    async def _send(self, need: Amount | None) -> str:
        assert self.parent
        self._draws += 1
        id = f"{workflow.info().original_execution_run_id}-{self._draws}"
        self._set_limit(taken := self.budget.taken)
        idle = not in_flight([self.budget])
        draw = Draw(child=self._run.id, id=id, taken=taken, need=need, idle=idle)
        await signals.send(self.parent, draw)
        if is_cancelled():
            raise asyncio.CancelledError
        return id

    def _set_limit(self, total: Amount) -> None:
        self.budget.max_tokens = int(total.tokens)
        if self.budget.max_cost_usd is not None:
            self.budget.max_cost_usd = total.dollars
