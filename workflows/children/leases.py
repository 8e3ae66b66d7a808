"""What a parent has lent to its children. Each lease is a reservation in the parent's budgets."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from temporalio import workflow

from surefoot.records.models import Usage
from surefoot.workflows.children import signals
from surefoot.workflows.children.signals import Draw, Grant, Recall
from surefoot.workflows.gates import budget
from surefoot.workflows.gates.budget import Amount, Budget, Reservation
from surefoot.workflows.runtime.parts import Transient
from surefoot.workflows.runtime.tasks import spawn

if TYPE_CHECKING:
    from surefoot.workflows.runtime.state import RunState


@dataclass
class _Lease:
    budgets: Sequence[Budget]
    reservation: Reservation
    draw: Draw | None = None
    """The one that is yet to be answered."""

    @property
    def free(self) -> Amount:
        return Amount.least(each.free for each in self.budgets)

    def hold(self, amount: Amount, *, in_flight: bool) -> None:
        self.reservation.tokens, self.reservation.dollars = int(amount.tokens), amount.dollars
        self.reservation.in_flight = in_flight


class Leases(Transient):
    def __init__(self, run: RunState) -> None:
        self._run = run
        self.open: dict[str, _Lease] = {}
        """By the id of each child workflow that is open."""
        self._recallable: dict[str, None] = {}
        self._line = asyncio.Lock()

    def add(self, child: str, budgets: Sequence[Budget]) -> None:
        lease = self.open[child] = _Lease(budgets, Reservation(0, 0, 0, in_flight=False))
        for each in budgets:
            each.reserved.append(lease.reservation)

    def settle(self, child: str, used: Usage) -> None:
        lease = self.open.pop(child)
        lease.draw = None
        self._recallable.pop(child, None)
        budget.settle(lease.budgets, lease.reservation, used)

    def receive(self, draw: Draw) -> None:
        if lease := self.open.get(draw.child):
            lease.draw = draw
            lease.hold(draw.taken, in_flight=not draw.idle)
            self._recallable.pop(draw.child, None)
            if draw.need:
                spawn(self._answer(lease, draw, draw.need))
        elif draw.need:
            # A reset has made the run forget this child, which must not wait for ever.
            spawn(signals.send(draw.child, Grant(draw=draw.id, total=draw.taken)))

    async def wait_for_room(self, budgets: Sequence[Budget]) -> None:
        """Wait until a call has settled or a child has given back. There may be room by then."""
        for child in self._recallable:
            spawn(signals.send(child, Recall()))
        self._recallable.clear()
        calls = budget.in_flight(budgets)
        await workflow.wait_condition(
            lambda: bool(self._recallable) or budget.in_flight(budgets) < calls
        )

    async def _answer(self, lease: _Lease, draw: Draw, need: Amount) -> None:
        self._run.lifecycle.check_open()
        if draw.idle:
            await self._wait_in_line(lease, draw, need)
        else:
            await self._run.allowance.draw(need)
        if lease.draw is not draw:
            return
        # With as much to spare as it has taken, a child draws only a few times however long it is.
        wanted = need.plus(Amount.most([draw.taken, need.halved()]))
        total = draw.taken.plus(Amount.most([Amount(), Amount.least([wanted, lease.free])]))
        lease.hold(total, in_flight=True)
        self._recallable[draw.child] = None
        await signals.send(draw.child, Grant(draw=draw.id, total=total))

    async def _wait_in_line(self, lease: _Lease, draw: Draw, need: Amount) -> None:
        async with self._line:
            while lease.draw is draw:
                await self._run.allowance.draw(need)
                if lease.free.covers(need) or not budget.in_flight(lease.budgets):
                    return
                await self.wait_for_room(lease.budgets)
