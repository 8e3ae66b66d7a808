"""Orders driven through the chaos by people who decide late, twice and in conflict."""

from __future__ import annotations

import asyncio
import random
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from temporalio.service import RPCError, RPCStatusCode

from benchmarks.chaos.audit import Sent, audit
from benchmarks.chaos.stage import Clerk, Stage, stage
from surefoot import Request, Run, Unavailable

_MOMENTS = ("paid", "paid", "before-paid", "reserved", "recorded", "released", "thinking")
_HABITS = {
    "approve": [True],
    "approve late": [True],
    "approve twice": [True, True],
    "reject": [False],
    "conflict": [True, False],
}
_AT_ONCE = 25
_STUCK_AFTER = 240


@dataclass
class Outcome:
    faults: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


async def storm(runs: int, seed: int, *, deaths: int, restarts: int, protected: bool) -> Outcome:
    """The seed fixes who decides how and where workers kill themselves, but not the timing."""
    chance = random.Random(seed)
    habits = [chance.choice(list(_HABITS)) for _ in range(runs)]
    moments = []
    for index, order in enumerate(chance.sample(range(runs), deaths)):
        moment = _MOMENTS[index % len(_MOMENTS)]
        habits[order] = "reject" if moment == "released" else "approve"
        moments.append(f"{moment}:{order}")
    settings = {"CHAOS_DEATHS": " ".join(moments), "CHAOS_TIMEOUT": "10"}
    settings |= {} if protected else {"CHAOS_UNPROTECTED": "1"}
    clerk = Clerk(random.Random(seed), breakage=0.15)
    async with stage(clerk, 2, settings) as ready:
        driver = _Driver(ready, chance, habits)
        vandal = asyncio.create_task(driver.vandalize(kills=deaths // 2, restarts=restarts))
        try:
            await asyncio.gather(*map(driver.drive, range(runs)))
            await vandal
        finally:
            vandal.cancel()
        outcome = driver.outcome
        for order in range(runs):
            run = ready.client.get(f"order-{order}")
            outcome.faults += await audit(ready, run, order, driver.sent[order], outcome.counts)
        outcome.counts["workers killed"] = ready.deaths
        outcome.counts["... between an effect and its acknowledgement"] = sum(
            death.key in ("paid", "reserved", "recorded", "released")
            for death in ready.ledger.find("died")
        )
        outcome.counts["model replies broken"] = clerk.broken
    return outcome


class _Driver:
    def __init__(self, stage: Stage, chance: random.Random, habits: list[str]) -> None:
        self._stage, self._chance, self._habits = stage, chance, habits
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._started = 0
        self.sent: list[list[Sent]] = [[] for _ in habits]
        self.outcome = Outcome()

    async def vandalize(self, *, kills: int, restarts: int) -> None:
        acts = ["kill"] * kills + ["restart"] * restarts
        self._chance.shuffle(acts)
        for index, act in enumerate(acts, 1):
            while self._started < len(self._habits) * index // (len(acts) + 1):
                await asyncio.sleep(0.1)
            await asyncio.sleep(self._chance.uniform(0.2, 1))
            await self._stage.serving(1)
            if act == "kill":
                with suppress(ProcessLookupError):
                    next(iter(self._stage.workers)).kill()
            else:
                await asyncio.to_thread(self._stage.server.start)
                self.outcome.counts["server kills and restarts"] += 1

    async def drive(self, order: int) -> None:
        seen: set[str] = set()
        async with self._slots:
            self._started += 1
            with suppress(TimeoutError):
                async with asyncio.timeout(_STUCK_AFTER):
                    while not await self._follow(order, seen):
                        await asyncio.sleep(0.5)

    async def _follow(self, order: int, seen: set[str]) -> bool:
        with suppress(Unavailable):
            run = await self._stage.client.start("fulfil", order, id=f"order-{order}")
            async for event in run.events(live=False):
                if event.type == "approval_requested" and event.request.id not in seen:
                    seen.add(event.request.id)
                    await self._decide(run, order, event.request)
            return True
        return False

    async def _decide(self, run: Run[Any], order: int, request: Request) -> None:
        if request.kind == "in_doubt":
            happened = bool(self._stage.ledger.find("paid", order))
            await self._send(run, order, request, happened=happened, result="paid")
            return
        habit = self._habits[order]
        if habit == "approve late":
            await asyncio.sleep(self._chance.uniform(2, 8))
        verdicts = self._chance.sample(_HABITS[habit], len(_HABITS[habit]))
        await asyncio.gather(*(self._send(run, order, request, approved=v) for v in verdicts))

    async def _send(self, run: Run[Any], order: int, request: Request, **verdict: Any) -> None:
        """A bare signal, as from any Temporal SDK, with none of the client's checks before it."""
        sent = Sent(request.id, uuid.uuid4().hex, verdict.get("approved"))
        if sent.approved:
            self._stage.ledger.add("approved", order, request.id)
        decision = {"id": request.id, "by": "ana", "decision_id": sent.decision_id, **verdict}
        handle = self._stage.client.temporal.get_workflow_handle(run.id)
        while True:
            try:
                await handle.signal("decide", decision)
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    return
                await asyncio.sleep(0.5)
            else:
                self.sent[order].append(sent)
                return
