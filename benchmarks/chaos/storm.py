"""Orders driven through the chaos."""

from __future__ import annotations

import asyncio
import random
import signal
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

from temporalio.service import RPCError

from benchmarks.chaos.audit import audit
from benchmarks.chaos.orders import TWISTS, Order, make_orders
from benchmarks.chaos.people import People
from benchmarks.chaos.protections import PROTECTIONS
from benchmarks.chaos.stage import FROZEN_SECONDS, Clerk, Stage, stage
from surefoot import Run, RunNotFound, Unavailable

_AT_ONCE = 40
_STUCK_AFTER = 400
_STALLED_AFTER = 20


@dataclass
class Outcome:
    faults: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


async def storm(
    count: int, seed: int, *, twists: tuple[str, ...] = TWISTS, without: str | None = None
) -> Outcome:
    """`without` turns a protection off, and leaves out the twists that do not bear on it."""
    twists = PROTECTIONS[without].twists if without else twists
    orders = make_orders(
        count, seed, twists, at_least=2 if without and "freeze" not in twists else 1
    )
    settings = {
        "CHAOS_DEATHS": " ".join(f"{o.how}:{o.number}" for o in orders if o.twist == "death"),
        "CHAOS_FREEZES": " ".join(f"before-paid:{o.number}" for o in orders if o.twist == "freeze"),
        "CHAOS_TIMEOUT": str(FROZEN_SECONDS + 3 if "freeze" in twists else 10),
        "CHAOS_WITHOUT": without or "",
    }
    acts = ["kill"] * (count // 50) + ["freeze"] * (count // 200) + ["restart"] * (1 + count // 200)
    clerk = Clerk(random.Random(seed), breakage=0.15)
    async with stage(clerk, settings) as ready:
        driver = _Driver(ready, random.Random(seed), len(orders))
        async with asyncio.TaskGroup() as tasks:
            thawing = tasks.create_task(driver.thaw())
            await asyncio.gather(
                driver.vandalize([] if without else acts), *map(driver.drive, orders)
            )
            await driver.all_thawed()
            thawing.cancel()
        faults, counts = driver.outcome.faults, driver.outcome.counts
        for order in orders:
            faults += await audit(ready, order, driver.runs[order.number], driver.people, counts)
        effects = ("paid", "reserved", "recorded", "released")
        counts["workers killed"] = ready.deaths
        counts["... between an effect and its acknowledgement"] = sum(
            death.key in effects for death in ready.ledger.find("died")
        )
        counts["workers frozen inside a payment"] = len(ready.ledger.find("froze"))
        counts["deploys"], counts["model replies broken"] = ready.deploys, clerk.broken
    return driver.outcome


class _Driver:
    def __init__(self, stage: Stage, chance: random.Random, count: int) -> None:
        self._stage, self._chance, self._count = stage, chance, count
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._started = 0
        self._thaws: list[asyncio.Task[None]] = []
        self.people = People(stage, chance)
        self.runs: dict[int, list[str]] = defaultdict(list)
        self.outcome = Outcome()

    async def vandalize(self, acts: list[str]) -> None:
        self._chance.shuffle(acts)
        for index, act in enumerate(acts, 1):
            while self._started < self._count * index // (len(acts) + 1):
                await asyncio.sleep(0.1)
            await asyncio.sleep(self._chance.uniform(0.2, 1))
            await self._stage.serving(1)
            if act == "restart":
                await asyncio.to_thread(self._stage.server.start)
                self.outcome.counts["server kills and restarts"] += 1
                continue
            worker = next(iter(self._stage.workers))
            with suppress(ProcessLookupError):
                worker.send_signal(signal.SIGKILL if act == "kill" else signal.SIGSTOP)
            if act == "freeze":
                self.outcome.counts["workers frozen at random"] += 1
                await self._stage.thaw(worker.pid)

    async def thaw(self) -> None:
        while True:
            for frozen in self._stage.ledger.find("froze")[len(self._thaws) :]:
                self._thaws.append(asyncio.create_task(self._stage.thaw(frozen.details)))
            await asyncio.sleep(0.5)

    async def all_thawed(self) -> None:
        """And has had a moment to finish what it was doing."""
        if any(not thaw.done() for thaw in self._thaws):
            await asyncio.gather(*self._thaws)
            await asyncio.sleep(2)

    async def drive(self, order: Order) -> None:
        async with self._slots:
            self._started += 1
            with suppress(TimeoutError):
                async with asyncio.timeout(_STUCK_AFTER):
                    await self._drive(order)

    async def _drive(self, order: Order) -> None:
        client, id = self._stage.client, f"order-{order.number}"
        again = f"Again: {order.number} {order.cents} 0"

        async def run(name: str, task: object, suffix: str = "", follows: str | None = None) -> str:
            return await self._see_through(
                order, lambda: client.start(name, task, id=id + suffix, follows=follows)
            )

        if order.twist == "sets":
            await run("stamp_all", None)
        elif order.how == "siblings":
            await run("greet", None)
            await asyncio.gather(*(run("clerk", again, suffix, id) for suffix in ("-a", "-b")))
        else:
            await run("fulfil", order.task)
        if order.how == "fork":
            await self._see_through(order, lambda: self._fork(id))
        elif order.how.startswith("follows"):
            last = await run("nobody", again, "-refused", id) if "refused" in order.how else id
            await run("clerk", again, "-again", last)

    async def _fork(self, id: str) -> Run[Any]:
        """Safe to repeat, as `start` is with an id."""
        with suppress(RunNotFound):
            await (fork := self._stage.client.get(f"{id}-fork-1")).pending()
            return fork
        return await self._stage.client.get(id).fork(at=1)

    async def _see_through(self, order: Order, start: Callable[[], Awaitable[Run[Any]]]) -> str:
        seen: set[int] = set()
        while True:
            with suppress(Unavailable, RPCError):
                run = await start()
                if run.id not in self.runs[order.number]:
                    self.runs[order.number].append(run.id)
                if await self._follow(order, run, seen):
                    return run.id
            await asyncio.sleep(0.5)

    async def _follow(self, order: Order, run: Run[Any], seen: set[int]) -> bool:
        """Whether the run has ended or is stalled."""
        async with aclosing(run.events(live=False)) as events:
            while True:
                try:
                    event = await asyncio.wait_for(anext(events, None), _STALLED_AFTER)
                except TimeoutError:
                    if order.twist == "sets" and await self._stage.is_failing(run.id):
                        self._stage.seen_failing.add(run.id)
                        return True
                    return "ondeterminism" in ((await run.trajectory()).stalled or "")
                if event is None:
                    return True
                if event.seq not in seen and event.type == "approval_requested":
                    await self.people.decide(order, event.request)
                elif event.seq not in seen and event.type == "decision_ignored":
                    await self.people.ignored(order, event.decision_id)
                seen.add(event.seq)
