"""The console's inbox and searches over many runs: `python -m benchmarks.console`."""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import statistics
import sys
import time
from contextlib import aclosing
from typing import Any

import httpx2

import surefoot
from benchmarks.stage import Failed, check, stage
from surefoot import Client, Context, Run, flow, tool
from surefoot.console import serving
from surefoot.records.queries import open_on

_QUEUE = "console"
_TOKEN = "the-benchmark-s-token"
_MOST_SECONDS = 2
_AT_ONCE = 16
_DECIDED_ONE_IN = 20
_TIMES = 5


@tool(effect="read", local=True)
async def look_up(invoice: dict[str, str]) -> str:
    return "approved supplier"


@tool(effect="irreversible")
async def pay(invoice: dict[str, str]) -> str:
    return "paid"


@flow
async def settle(ctx: Context, letter: str, number: int, pays: bool) -> str:
    """Its `ref-N-x` is in no task and no preview: only in a call's last argument."""
    invoice = {f"line_{line}": f"item {number + line}" for line in range(7)}
    return await ctx.call(pay if pays else look_up, invoice | {"reference": f"ref-{number}-x"})


async def seed(client: Client, runs: int, requests: int) -> None:
    """The oldest runs are the open ones, which a list of the latest would miss."""
    numbers = iter(range(runs))

    async def work() -> None:
        for number in numbers:
            is_decided = number >= requests and number % _DECIDED_ONE_IN == 0
            letter = "Please settle the enclosed invoice. " * 8 + f"Signed, clerk-{number}-x"
            task = {"letter": letter, "number": number, "pays": number < requests or is_decided}
            run = await client.start(settle, task, id=f"run-{number}")
            # Waiting for each run keeps them from piling up in front of the worker.
            if task["pays"]:
                request_id = await _request_of(run)
                if is_decided:
                    await run.approve(request_id, by="ana")
            if number >= requests:
                await run.result()

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    while len(await client.pending()) != requests or (
        (await client.temporal.count_workflows(open_on(_QUEUE))).count != requests
    ):
        await asyncio.sleep(1)


async def _request_of(run: Run[str]) -> str:
    async with aclosing(run.events(live=False)) as events:
        async for event in events:
            if event.type == "approval_requested":
                return event.request.id
    raise Failed(f"run {run.id} ended without a request")


async def main(runs: int, requests: int) -> bool:
    last = max(n for n in range(runs) if n % _DECIDED_ONE_IN == 0)
    check(0 < requests < last, f"--runs must exceed --requests by more than {_DECIDED_ONE_IN}")
    oldest = requests + (requests % _DECIDED_ONE_IN == 0)
    # What is asked, where the answer is, and what it must be.
    questions = {
        "the inbox": ("requests", "requests", [f"run-{n}" for n in range(requests)]),
        "inbox, by an argument": ("requests?q=ref-0-x", "requests", ["run-0"]),
        "inbox, by the task's end": ("requests?q=clerk-0-x", "requests", ["run-0"]),
        "runs, by an argument": (f"runs?q=ref-{oldest}-x", "runs", [f"run-{oldest}"]),
        "runs, by the task's end": (f"runs?q=clerk-{oldest}-x", "runs", [f"run-{oldest}"]),
        "history, by both": (f"history?q=ana+ref-{last}-x", "decisions", [f"run-{last}"]),
    }
    async with stage() as on:
        worker, began = await on.spawn(_QUEUE, "benchmarks.console", "--worker"), time.monotonic()
        await worker.read()
        await seed(on.client(worker), runs, requests)
        await worker.kill()
        took = time.monotonic() - began
        print(f"{runs:,} runs, {requests:,} open requests, made in {took:.0f} s", flush=True)

        console = await on.spawn(_QUEUE, "benchmarks.console", "--console")
        options: dict[str, Any] = {"headers": {"Authorization": f"Bearer {_TOKEN}"}, "timeout": 120}
        url, began, empty = await console.read(), time.monotonic(), console.memory
        async with httpx2.AsyncClient(base_url=f"{url}api/", trust_env=False, **options) as http:

            async def timed(path: str) -> tuple[float, Any]:
                start = time.monotonic()
                answer = (await http.get(path)).raise_for_status()
                return time.monotonic() - start, answer.json()

            first, _ = await timed("requests")
            meanwhile = []
            while not meanwhile or meanwhile[-1][1]["coverage"]["unread"]:
                meanwhile.append(await timed("runs?q=ref-0-x"))
                await asyncio.sleep(3)
            print(
                f"A new console: the first inbox in {first:.2f} s, and every history read in "
                f"{time.monotonic() - began:.0f} s. Searches until then said so, and took "
                f"{statistics.median(s for s, _ in meanwhile):.2f} s "
                f"({max(s for s, _ in meanwhile):.2f} s at most)."
            )
            slowest = 0.0
            for name, (path, key, right) in questions.items():
                seconds = []
                for _ in range(_TIMES):
                    # Long enough for the console to list the open runs anew each time.
                    await asyncio.sleep(1)
                    took, answer = await timed(path)
                    ids = [each.get("run_id", each["id"]) for each in answer[key]]
                    check(sorted(ids) == sorted(right), f"a wrong answer for {name}")
                    seconds.append(took)
                slowest = max(slowest, *seconds)
                print(f"{name:26}{statistics.median(seconds):.2f} s ({max(seconds):.2f} s at most)")
        print(f"Its memory grew from {empty >> 20} MB to {console.memory >> 20} MB.")
    return slowest <= _MOST_SECONDS


async def worker() -> None:
    async with surefoot.serve(settle):
        await _announce(True)


async def console() -> None:
    async with serving(await surefoot.connect(), port=0, token=_TOKEN) as url:
        await _announce(url)


async def _announce(value: object) -> None:
    print(json.dumps(value), flush=True)
    # Temporal's core logs to the standard output, and would stop once that pipe was full.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    await asyncio.Event().wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5_000)
    parser.add_argument("--requests", type=int, default=1_000, help="how many of them stay open")
    for part in worker, console:
        flag = f"--{part.__name__}"
        parser.add_argument(
            flag, dest="part", action="store_const", const=part, help=argparse.SUPPRESS
        )
    given = parser.parse_args()
    if given.part:
        asyncio.run(given.part())
    sys.exit(0 if asyncio.run(main(given.runs, given.requests)) else 1)
