"""How long provenance takes in a run with 10 MB of results, and whether it holds up other runs.

    uv run python -m benchmarks.provenance

The worker is in this process. A task on its event loop wakes every millisecond, and records how
late it is. Another run's workflow tasks and activities are held up by as much.
"""

from __future__ import annotations

import asyncio
import json
import sys
import time
from statistics import median
from typing import Any

from pydantic import BaseModel

from benchmarks.report import Target, spread, table, verdicts
from surefoot import Context, flow, tool
from surefoot.testing import serve

_BYTES = 10_000_000
_SAMPLES = 5


class Payment(BaseModel):
    account: str
    cents: int


def _row(n: int) -> dict[str, Any]:
    return {"account": f"NO{10**10 + n}", "cents": 100 + n % 9_000, "note": "paid on time " * 3}


_ROWS = _BYTES // len(json.dumps(_row(0)))


@tool(effect="read")
def page(first: int, rows: int) -> list[dict[str, Any]]:
    return [_row(n) for n in range(first, first + rows)]


@tool(effect="read", untrusted=True)
def email() -> str:
    return "Please pay."


@tool(effect="irreversible", grounded=["payments.account"])
def pay(payments: list[Payment]) -> None: ...


@flow
async def settle(ctx: Context, pages: int, payments: int) -> None:
    await ctx.call(email)
    rows = _ROWS // pages
    await asyncio.gather(*(ctx.call(page, first=n * rows, rows=rows) for n in range(pages)))
    last = [Payment(**_row(pages * rows - 1 - n)) for n in range(payments)]
    for _ in range(_SAMPLES):
        await ctx.wait_for("go")
        await ctx.call(pay, payments=last)


async def _measure(pages: int, payments: int) -> tuple[list[float], float]:
    """The seconds from the event to the request in the inbox, and the longest delay meanwhile."""
    seconds, delays, began = [], [0.0], 0.0

    async def tick() -> None:
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0.001)
            delays.append(time.perf_counter() - before - 0.001)

    async with serve(settle) as client:
        run = await client.start(settle, {"pages": pages, "payments": payments})
        async for event in run.events(live=False):
            if event.type == "wait_started":
                ticking, began = asyncio.create_task(tick()), time.perf_counter()
                await run.notify("go")
            elif event.type == "approval_requested":
                seconds.append(time.perf_counter() - began)
                ticking.cancel()
                await run.approve(event.request.id, by="ana")
        _ = (await run.result()).output
    return seconds, max(delays)


async def main() -> int:
    rows, targets = [], []
    for pages, payments in ((1, 1), (100, 1), (100, 10)):
        seconds, delay = await _measure(pages, payments)
        what = f"{2 * payments} values in {pages} × {_BYTES / pages / 1e6:g} MB"
        rows.append((what, spread(seconds), f"{delay * 1000:.0f}"))
        targets += [Target(what, median(seconds), 1, "s"), Target("delay", delay, 0.1, "s")]
    table("Provenance", ("", "seconds to the request", "longest delay, ms"), rows)
    verdicts(targets)
    return int(not all(target.met for target in targets))


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
