"""Whether ten times the work in one run costs ten times the bytes and the CPU, or more.

    uv run python -m benchmarks.growth [writes] [grounded] [approvals] [gather]

Each run has a new worker process and a new server. Bytes are those of all the run's histories and
of the payload store. CPU is the worker's, after a small run has warmed it up.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

import surefoot
from benchmarks import script
from benchmarks.report import Target, table, verdicts
from benchmarks.stage import Stage, check, stage
from surefoot import Approval, Client, Context, flow, tool

_MOST = 12
_UNATTENDED = Approval(when=lambda: False)


@tool(effect="irreversible", approval=_UNATTENDED, undo=lambda invoice: None)
async def book(invoice: str, text: str) -> str:
    return f"booked {invoice}"


@tool(effect="read")
async def look_up(invoice: str) -> dict[str, str]:
    return {"account": f"NO{script.record(invoice)[-11:]}"}


@tool(effect="irreversible", approval=_UNATTENDED, grounded=["account"])
async def transfer(invoice: str, account: str) -> None: ...


@tool(effect="irreversible")
async def pay(invoice: str, cents: int) -> None: ...


@flow
async def writes(ctx: Context, count: int) -> None:
    start = ctx.restore(int) or 0
    async with ctx.undoing():
        for n in range(start, count):
            await ctx.call(book, invoice=f"INV-{n}", text=script.record(str(n)))
            await ctx.checkpoint(n + 1)


@flow
async def grounded(ctx: Context, count: int) -> None:
    for n in range(ctx.restore(int) or 0, count):
        found = await ctx.call(look_up, invoice=f"INV-{n}")
        await ctx.call(transfer, invoice=f"INV-{n}", account=found["account"])
        await ctx.checkpoint(n + 1)


@flow
async def approvals(ctx: Context, count: int) -> None:
    await asyncio.gather(*(ctx.call(pay, invoice=f"INV-{n}", cents=n) for n in range(count)))


async def _unattended(client: Client, name: str, count: int) -> str:
    run = await client.start(name, {"count": count})
    result = await run.result()
    check(result.status == "completed" and len(result.writes) == count, result.report)
    return run.id


async def _approved_once_all_are_open(client: Client, name: str, count: int) -> str:
    run, requests = await client.start(name, {"count": count}), []
    async for event in run.events(live=False):
        if event.type == "approval_requested":
            requests.append(event.request.id)
            if len(requests) == count:
                break
    for id in requests:
        await run.approve(id, by="ana")
    result = await run.result()
    check(result.status == "completed" and len(result.writes) == count, result.report)
    return run.id


class Workload(NamedTuple):
    title: str
    drive: Callable[[Client, str, int], Awaitable[str]]
    small: int


WORKLOADS = {
    "writes": Workload("writes of 2 KB, with checkpoints", _unattended, 300),
    "grounded": Workload("look-ups and grounded writes, with checkpoints", _unattended, 300),
    "approvals": Workload("open approvals", _approved_once_all_are_open, 100),
}


async def _stored(on: Stage, run_id: str) -> int:
    files = Path(on.env["SUREFOOT_HOME"], "payloads").rglob("*")
    size = sum(file.stat().st_size for file in files if file.is_file())
    execution = None
    while execution != "":
        handle = on.temporal.get_workflow_handle(run_id, run_id=execution)
        size += (await handle.describe()).raw_info.history_size_bytes
        first = await anext(handle.fetch_history_events(page_size=1))
        execution = first.workflow_execution_started_event_attributes.continued_execution_run_id
    return size


async def _measure(name: str, count: int) -> tuple[int, float]:
    async with stage() as on:
        worker = await on.spawn("growth", "benchmarks.growth", "--serve", name)
        await worker.read()
        drive, client = WORKLOADS[name].drive, on.client(worker)
        await drive(client, name, 3)
        before = worker.cpu
        run_id = await drive(client, name, count)
        return await _stored(on, run_id), worker.cpu - before


async def _refusal() -> float:
    """The CPU that it takes to refuse a `gather` that no history can hold."""
    async with stage() as on:
        worker = await on.spawn("growth", "benchmarks.growth", "--serve", "approvals")
        await worker.read()
        before = worker.cpu
        result = await (await on.client(worker).start("approvals", {"count": 6_000})).result()
        check("ctx.map" in result.report and not result.writes, result.report)
        return worker.cpu - before


async def _serve(name: str) -> None:
    async with surefoot.serve(globals()[name]):
        print('"serving"', flush=True)
        await asyncio.to_thread(sys.stdin.read)


async def main(names: list[str]) -> int:
    targets = []
    for name in names or [*WORKLOADS, "gather"]:
        if name == "gather":
            targets.append(Target("Refusing 6,000 calls at once: CPU", await _refusal(), 2, "s"))
            continue
        title, _, small = WORKLOADS[name]
        found = {count: await _measure(name, count) for count in (small, 10 * small)}
        rows = [(f"{n:,}", f"{size / 1e6:.2f}", f"{cpu:.2f}") for n, (size, cpu) in found.items()]
        table(title[0].upper() + title[1:], ("", "MB stored", "CPU, s"), rows)
        for what, few, many in zip(("bytes", "CPU"), *found.values(), strict=True):
            targets.append(Target(f"Ten times the {title}: {what}", many / few, _MOST))
    verdicts(targets)
    return int(not all(target.met for target in targets))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        asyncio.run(_serve(sys.argv[2]))
    else:
        sys.exit(asyncio.run(main(sys.argv[1:])))
