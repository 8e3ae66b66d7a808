"""Unrelated runs that race for each invoice, under one quota and through a pause."""

from __future__ import annotations

import asyncio
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from temporalio.service import RPCError

from benchmarks.chaos.ledger import Entry
from benchmarks.chaos.stage import Clerk, Stage, stage
from benchmarks.chaos.storm import Outcome
from surefoot import DecisionError, Request, Unavailable

T = TypeVar("T")

_RACERS = 3
_AT_ONCE = 20
_LIMIT = 500
_STUCK_AFTER = 400
_TOO_MUCH = _LIMIT + 1


async def races(count: int, seed: int, *, window: float = 5, without: str | None = None) -> Outcome:
    chance = random.Random(seed)
    cents = {n: _TOO_MUCH if n % 20 == 5 else chance.randint(50, 150) for n in range(count)}
    due = {n for n in cents if cents[n] <= _LIMIT and not _is_disputed(n)}
    fatal = chance.sample(sorted(due), 1 + count // 12)
    settings = {
        "CHAOS_DEATHS": " ".join(f"{'before-' * (i % 2)}paid:{n}" for i, n in enumerate(fatal)),
        "CHAOS_TIMEOUT": "5",
        "CHAOS_LIMIT": str(_LIMIT),
        "CHAOS_WINDOW": str(window),
        "CHAOS_WITHOUT": without or "",
    }
    async with stage(Clerk(chance, breakage=0), settings) as ready:
        office = _Office(ready, count, window)
        async with asyncio.TaskGroup() as tasks:
            deciding = tasks.create_task(office.decide())
            await asyncio.gather(office.disturb(), *map(office.race, cents, cents.values()))
            deciding.cancel()
        paid = ready.ledger.find("paid")
    times, peak = Counter(each.order for each in paid), _peak(paid, window)
    faults = [
        *office.faults,
        *(f"invoice {n} was paid {times[n]} times" for n in cents if times[n] != (n in due)),
        *(f"invoice {e.order} was paid during the pause" for e in paid if office.was_paused(e.at)),
        *([f"{peak} cents were paid within {window:g} s"] if peak > _LIMIT else []),
    ]
    counts = office.counts + Counter(
        {
            "invoices approved and affordable": len(due),
            "invoices paid": len(times),
            "workers killed": ready.deaths,
            f"cents in the fullest window, of {_LIMIT}": peak,
        }
    )
    return Outcome(faults, counts)


def _is_disputed(invoice: int) -> bool:
    return invoice % 10 == 7


def _peak(paid: list[Entry], window: float) -> int:
    sums = (sum(e.details for e in paid if 0 <= e.at - first.at < window) for first in paid)
    return max(sums, default=0)


async def _persistently(call: Callable[[], Awaitable[T]]) -> T:
    while True:
        with suppress(Unavailable, RPCError):
            return await call()
        await asyncio.sleep(0.5)


class _Office:
    def __init__(self, stage: Stage, count: int, window: float) -> None:
        self._stage, self._client, self._count = stage, stage.client, count
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._window = window
        self._paused = 0.0, 0.0
        self._ended = 0
        self._abandoned: set[int] = set()
        self.counts: Counter[str] = Counter()
        self.faults: list[str] = []

    def was_paused(self, at: float) -> bool:
        return self._paused[0] < at < self._paused[1]

    async def race(self, invoice: int, cents: int) -> None:
        async def racer(id: str) -> None:
            task = {"invoice": invoice, "cents": cents}
            run = await _persistently(lambda: self._client.start("pay_invoice", task, id=id))
            try:
                result = await asyncio.wait_for(_persistently(run.result), _STUCK_AFTER)
            except TimeoutError:
                self.faults.append(f"{id} is stuck")
                return
            ending = result.output if result.status == "completed" else result.stop_reason
            self.counts[f"runs that ended with {ending}"] += 1
            if result.status != "completed" and ending != "terminated":
                self.faults.append(f"{id}: {result.report}")

        async with self._slots:
            await asyncio.gather(*(racer(f"invoice-{invoice}-{n}") for n in range(_RACERS)))
            self._ended += 1

    async def disturb(self) -> None:
        acts = [self._pause, *[self._restart, self._stage.deploy] * (self._count // 60)]
        for index, act in enumerate(acts):
            while self._ended <= self._count * index // len(acts):
                await asyncio.sleep(0.1)
            await act()

    async def decide(self) -> None:
        while True:
            for request in await _persistently(self._client.pending):
                with suppress(DecisionError, Unavailable, RPCError):
                    await self._decide(request)
            await asyncio.sleep(0.5)

    async def _decide(self, request: Request) -> None:
        run, invoice = self._client.get(request.run_id), request.args["invoice"]
        if request.kind == "approval":
            await (run.reject if _is_disputed(invoice) else run.approve)(request.id, by="ana")
        elif invoice % 4 == 1 and invoice not in self._abandoned:
            # Its key must go to a person through one of the other runs.
            self._abandoned.add(invoice)
            await self._client.temporal.get_workflow_handle(run.id).terminate()
        else:
            paid = bool(self._stage.ledger.find("paid", invoice))
            await run.resolve(request.id, by="ana", happened=paid, result="paid" if paid else None)
            self.counts["calls in doubt that a person resolved"] += 1

    async def _pause(self) -> None:
        await self._client.pause(tool="remit", by="ana", reason="A drill")
        began = time.time()
        # Any shorter, and the quota alone might hold the payments back.
        await asyncio.sleep(3 * self._window)
        self._paused = began, time.time()
        await self._client.resume(tool="remit", by="ana")

    async def _restart(self) -> None:
        await asyncio.to_thread(self._stage.server.start)
        self.counts["server kills and restarts"] += 1
