"""`ctx.map` at two sizes, and with its worker killed midway: `python -m benchmarks.map`."""

from __future__ import annotations

import argparse
import asyncio
import os
import sys
import time
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import surefoot
from benchmarks.stage import Child, Stage, check, stage
from surefoot import Context, ToolContext, ToolError, flow, tool
from surefoot.records.queries import quoted

_QUEUE = "map"
_MOST_RATIO_FOR_TEN_TIMES = 12


def _entries(ledger: str) -> list[list[str]]:
    return [line.split() for line in Path(ledger).read_text().splitlines()]


def _find(ctx: ToolContext, ledger: str) -> str | None:
    return next((n for n, key in _entries(ledger) if key == ctx.idempotency_key), None)


@tool(effect="write", timeout=timedelta(seconds=15), reconcile=_find)
async def book(ctx: ToolContext, ledger: str, number: int) -> str:
    """Add a line to a file that Temporal knows nothing of. It does not look for repeats."""
    with Path(ledger).open("a") as file:
        file.write(f"{number} {ctx.idempotency_key}\n")
    return str(number)


@flow
async def item(ctx: Context, ledger: str, number: int) -> str:
    try:
        return await ctx.call(book, ledger, number)
    except ToolError:
        # The call was in doubt, and `reconcile` has found that it did not happen.
        return await ctx.call(book, ledger, number)


@flow
async def all_items(ctx: Context, ledger: str, count: int, concurrency: int) -> bool:
    items = [{"ledger": ledger, "number": number} for number in range(count)]
    results = await ctx.map(item, items, concurrency=concurrency)
    return [result.output for result in results] == [str(number) for number in range(count)]


@dataclass(frozen=True)
class Measured:
    seconds: float
    memory: list[int]
    """The worker's, as each tenth of the items was done."""
    cpu: float
    done: Counter[str]
    longest_history: int
    in_doubt: int


async def measure(on: Stage, count: int, concurrency: int, *, kill: bool = False) -> Measured:
    """One map on a new worker."""
    queue = f"{_QUEUE}-{count}{'-killed' * kill}"
    ledger = Path(on.env["SUREFOOT_HOME"]).parent / f"{queue}.ledger"
    ledger.touch()
    worker = await _worker(on, queue)
    client, memory, cpu, began = on.client(worker), [worker.memory], worker.cpu, time.monotonic()
    task = {"ledger": str(ledger), "count": count, "concurrency": concurrency}
    ending = asyncio.create_task((await client.start(all_items, task)).result())
    killed = False
    while not (await asyncio.wait([ending], timeout=0.2))[0]:
        done = ledger.read_bytes().count(b"\n")
        memory += [worker.memory] * (min(10 * done // count, 9) + 1 - len(memory))
        if kill and not killed and done >= count // 2:
            await worker.kill()
            worker, killed = await _worker(on, queue), True
    seconds, result = time.monotonic() - began, ending.result()
    memory, cpu = [*memory, worker.memory], worker.cpu - cpu
    await worker.kill()
    check(result.status == "completed" and result.output, f"a wrong result. {result.report}")
    check(killed == kill, "the map ended before its worker could be killed")
    listed = on.temporal.list_workflows(f"TaskQueue = {quoted(queue)}")
    lengths = {each.id: each.history_length async for each in listed}
    # Only an item that took more events than the usual can have had a call in doubt.
    usual = Counter(lengths.values()).most_common(1)[0][0]
    in_doubt = 0
    for id in (id for id, length in lengths.items() if kill and length > usual):
        in_doubt += sum(
            [e.type == "tool_in_doubt" async for e in client.get(id).events(live=False)]
        )
    booked = Counter(number for number, _ in _entries(str(ledger)))
    return Measured(seconds, memory, cpu, booked, max(lengths.values()), in_doubt)


async def _worker(on: Stage, queue: str) -> Child:
    worker = await on.spawn(queue, "benchmarks.map", "--worker")
    await worker.read()
    return worker


async def serve() -> None:
    async with surefoot.serve(all_items):
        print("true", flush=True)
        # Temporal's core logs to the standard output, and would stop once that pipe was full.
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        await asyncio.Event().wait()


async def main(small: int, large: int, killed: int, concurrency: int) -> bool:
    async with stage() as on:
        runs = {}
        for count in small, large:
            run = runs[count] = await measure(on, count, concurrency)
            print(
                f"{count:,} items: {run.seconds:.1f} s, {1000 * run.cpu / count:.1f} ms of worker "
                f"CPU each, longest history {run.longest_history:,} events\n"
                f"  worker RSS in MB, at each tenth: {' '.join(str(m >> 20) for m in run.memory)}",
                flush=True,
            )
        ratio = runs[large].seconds / runs[small].seconds
        most = _MOST_RATIO_FOR_TEN_TIMES * large / small / 10
        print(f"Time ratio: {ratio:.1f} (at most {most:.1f})", flush=True)
        run = await measure(on, killed, concurrency, kill=True)
    twice, missing = sum(n > 1 for n in run.done.values()), killed - len(run.done)
    print(
        f"{killed:,} items, worker killed midway: {twice} done twice, {missing} not done, "
        f"{run.seconds:.1f} s\n"
        f"  {run.in_doubt} calls were in doubt. `reconcile` looked for each one's idempotency key "
        "in the ledger, and the item called again only if it was not there after the timeout."
    )
    return ratio <= most and not (twice or missing)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=1_000)
    parser.add_argument("--large", type=int, default=10_000)
    parser.add_argument("--killed", type=int, default=1_000, help="items of the map that is killed")
    parser.add_argument("--concurrency", type=int, default=20)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = vars(parser.parse_args())
    if options.pop("worker"):
        asyncio.run(serve())
    sys.exit(0 if asyncio.run(main(**options)) else 1)
