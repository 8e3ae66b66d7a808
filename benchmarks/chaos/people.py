"""People who decide late, twice, in conflict and in haste, but who read what they are shown."""

from __future__ import annotations

import asyncio
import random
import uuid
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any, NamedTuple

from temporalio.service import RPCError, RPCStatusCode

from benchmarks.chaos.ledger import payment
from benchmarks.chaos.orders import Order
from benchmarks.chaos.stage import Stage
from surefoot import Request

PAYMENTS = ("charge", "wire")
_VERDICTS = {"approve twice": [True, True], "reject": [False], "conflict": [True, False]}
_MAY_BE_PAID = ("went through", "is still running", "unknown outcome", "also waiting")


class Sent(NamedTuple):
    """A decision that Temporal accepted."""

    decision_id: str
    may_be_refused: bool


class People:
    def __init__(self, stage: Stage, chance: random.Random) -> None:
        self._stage, self._chance = stage, chance
        self._met: set[int] = set()
        self._refusable: dict[str, Request] = {}
        self.sent: dict[str, list[Sent]] = defaultdict(list)
        """By run."""

    async def decide(self, order: Order, request: Request) -> None:
        if request.kind == "in_doubt":
            await self._resolve(order, request)
        elif request.tool not in (*PAYMENTS, "stamp"):
            await self._send(order, request, approved=True)
        elif any(words in request.details for words in _MAY_BE_PAID):
            await self._send(order, request, approved=False)
        else:
            await self._decide_payment(order, request)

    async def ignored(self, order: Order, decision_id: str | None) -> None:
        """An early "no" is refused, and so is an edit once a deploy has changed the rest."""
        if not (request := self._refusable.pop(decision_id or "", None)):
            return
        if request.may_land_until:
            await asyncio.sleep((request.may_land_until - datetime.now(UTC)).total_seconds() + 0.1)
            await self._resolve(order, request)
        else:
            await self._send(order, request, approved=True)

    async def _decide_payment(self, order: Order, request: Request) -> None:
        first, outage = order.number not in self._met, None
        self._met.add(order.number)
        if first and order.twist in ("deploy", "sets"):
            await self._stage.deploy()
        elif first and order.twist == "store":
            outage = asyncio.create_task(self._stage.break_store(3))
        elif order.habit == "approve late":
            await asyncio.sleep(self._chance.uniform(2, 8))
        if first and order.habit == "edit":
            await self._send(order, request, approved=True, args={"cents": order.cents + 1_000})
        else:
            verdicts = _VERDICTS.get(order.habit, [True])
            shuffled = self._chance.sample(verdicts, len(verdicts))
            await asyncio.gather(*(self._send(order, request, approved=v) for v in shuffled))
        if outage:
            await outage

    async def _resolve(self, order: Order, request: Request) -> None:
        happened = any(
            e.key in request.details for e in self._stage.ledger.find("paid", order.number)
        )
        await self._send(order, request, happened=happened, result="paid")

    async def _send(self, order: Order, request: Request, **verdict: Any) -> None:
        """A bare signal, as from any Temporal SDK, with none of the client's checks before it."""
        sent = Sent(uuid.uuid4().hex, "args" in verdict or verdict.get("happened") is False)
        if sent.may_be_refused:
            self._refusable[sent.decision_id] = request
        if verdict.get("approved") and request.tool in PAYMENTS:
            args = payment(request.args | verdict.get("args", {}))
            self._stage.ledger.add("approved", order.number, request.id, request.run_id, args)
        decision = {"id": request.id, "by": "ana", "decision_id": sent.decision_id, **verdict}
        handle = self._stage.client.temporal.get_workflow_handle(request.run_id)
        while True:
            try:
                await handle.signal("decide", decision)
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    return
                await asyncio.sleep(0.5)
            else:
                self.sent[request.run_id].append(sent)
                return
