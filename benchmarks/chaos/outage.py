"""Runs that meet an outage of the model and then of the bank, and lose a worker in each."""

from __future__ import annotations

import asyncio
import random
import time
from collections import Counter
from pathlib import Path

from benchmarks.chaos.stage import Clerk, Stage, stage
from benchmarks.chaos.storm import Outcome

# Only delays that have had the time to grow can spread the runs this thinly.
_SPREADS_AFTER = 120
_MOST_IN_A_SECOND = 0.1


async def outage(count: int, seconds: float) -> Outcome:
    clerk = Clerk(random.Random(1), breakage=0, down=True)
    # These orders need no person, and half of them are wired.
    orders = [10 * index + index % 2 for index in range(count)]
    async with stage(clerk, {}) as ready:
        (bank_is_down := Path(ready.env["CHAOS_BANK_IS_DOWN"])).touch()
        runs = [await ready.client.start("fulfil", {"order": n, "cents": 30}) for n in orders]
        waiting_for_model = await _outlast(ready, count, "the model", seconds)
        clerk.down, model_is_back = False, time.time()
        waiting_for_bank = await _outlast(ready, count, "the tool", seconds)
        bank_is_down.unlink()
        results = [await run.result() for run in runs]
        paid = ready.ledger.find("paid")
        handles = [ready.client.temporal.get_workflow_handle(run.id) for run in runs]
        lengths = [(await handle.describe()).history_length for handle in handles]
    asked = Counter(int(at) for at in clerk.asked_at if at >= model_is_back)
    busiest = max(asked.values())
    faults = [f"{each.run_id}: {each.report}" for each in results if each.status != "completed"]
    if sorted(entry.order for entry in paid) != orders:
        faults.append("not every order was paid exactly once")
    if seconds >= _SPREADS_AFTER and busiest > _MOST_IN_A_SECOND * count:
        faults.append("the model met a stampede")
    counts = {
        "runs completed": sum(result.status == "completed" for result in results),
        "payments": len(paid),
        "runs listed as waiting for the model": waiting_for_model,
        "runs listed as waiting for the bank": waiting_for_bank,
        "workers restarted": ready.restarts,
        "model requests in the busiest second after its return": busiest,
        "payments in the busiest second": max(Counter(int(e.at) for e in paid).values(), default=0),
        "events in the longest history": max(lengths),
    }
    return Outcome(faults, Counter(counts))


async def _outlast(ready: Stage, count: int, what: str, seconds: float) -> int:
    """Let the outage last, with a restart in the middle. Returns how many runs waited for it."""

    async def waiting() -> int:
        listed = await ready.client.runs(limit=None)
        return sum(wait.text.startswith(what) for run in listed for wait in run.waits)

    ends = time.monotonic() + seconds
    await asyncio.sleep(seconds / 2)
    await ready.restart_a_worker()
    await asyncio.sleep(ends - time.monotonic())
    for _ in range(100):
        if await waiting() == count:
            break
        await asyncio.sleep(0.3)
    return await waiting()
