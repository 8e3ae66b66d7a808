"""What each setting of the embedded server is worth, on a bare workflow with no Surefoot in it.

python benchmarks/server_tuning.py [ROW ...]
"""

from __future__ import annotations

import asyncio
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from pathlib import Path

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from surefoot.connection.embedded import TUNING, DevServer, find_binary

REPEATS = 5


@activity.defn
async def step() -> str:
    return "x" * 2048


@workflow.defn
class Bare:
    @workflow.run
    async def run(self, steps: int, timers: int, sequels: int) -> None:
        if sequels:
            workflow.continue_as_new(args=[steps, timers, sequels - 1])
        for _ in range(steps):
            await workflow.execute_activity(step, start_to_close_timeout=timedelta(seconds=10))
        for _ in range(timers):
            await workflow.sleep(0.05)
        workflow.upsert_memo({"done": True})


def worker(client: Client) -> Worker:
    return Worker(
        client,
        task_queue="bare",
        workflows=[Bare],
        activities=[step],
        workflow_runner=UnsandboxedWorkflowRunner(),
    )


async def run(client: Client, *, steps: int = 0, timers: int = 0, sequels: int = 0) -> str:
    id = uuid.uuid4().hex
    await client.execute_workflow(Bare.run, args=[steps, timers, sequels], id=id, task_queue="bare")
    return id


async def listed(client: Client, id: str) -> None:
    query = f"WorkflowId = '{id}'"
    while not [w async for w in client.list_workflows(query) if await w.memo()]:
        await asyncio.sleep(0.01)


async def seconds(work: Awaitable[object]) -> float:
    begin = time.perf_counter()
    await work
    return time.perf_counter() - begin


async def median(sample: Callable[[], Awaitable[float]]) -> float:
    return statistics.median([await sample() for _ in range(REPEATS)])


async def measure(binary: Path, tuning: Mapping[str, object]) -> list[float]:
    with (
        tempfile.TemporaryDirectory() as folder,
        DevServer(binary, database=Path(folder, "db"), tuning=tuning) as server,
    ):
        client = await Client.connect(server.address)

        async def listing_lag() -> float:
            return await seconds(listed(client, await run(client, steps=2)))

        def many() -> Awaitable[object]:
            return asyncio.gather(*(run(client, steps=4) for _ in range(20)))

        async with worker(client):
            await run(client, steps=1)
            return [
                await median(lambda: seconds(run(client, steps=20))),
                await median(lambda: seconds(run(client, timers=1))),
                await median(lambda: seconds(run(client, sequels=1))),
                await median(listing_lag),
                await seconds(many()),
            ]


async def restart(binary: Path) -> list[float]:
    """Seconds from a `kill -9` until the server serves, lists, and has ended a waiting run."""
    with (
        tempfile.TemporaryDirectory() as folder,
        DevServer(binary, database=Path(folder, "db")) as server,
    ):
        client = await Client.connect(server.address)
        earlier = await client.start_workflow(Bare.run, args=[1, 1, 0], id="a", task_queue="bare")
        server.kill()
        begin = time.perf_counter()
        server.start()
        marks = [time.perf_counter()]
        client = await Client.connect(server.address)
        await client.count_workflows()
        marks.append(time.perf_counter())
        async with worker(client):
            await client.get_workflow_handle(earlier.id).result()
            marks.append(time.perf_counter())
    return [mark - begin for mark in marks]


async def main(wanted: list[str]) -> None:
    rows: dict[str, Mapping[str, object]] = {"tuned": TUNING, "untuned": {}}
    for name in TUNING:
        rows[f"without {name}"] = {k: v for k, v in TUNING.items() if k != name}
    binary = await find_binary()
    print("| ms | 20 activities | 50 ms timer | continue-as-new | listed | 20 runs |")
    print("|---|--:|--:|--:|--:|--:|")
    for row, tuning in rows.items():
        if not wanted or any(word in row for word in wanted):
            figures = " | ".join(f"{s * 1000:.0f}" for s in await measure(binary, tuning))
            print(f"| {row} | {figures} |", flush=True)
    samples = zip(*[await restart(binary) for _ in range(REPEATS)], strict=True)
    serves, lists, ends = (f"{statistics.median(sample) * 1000:.0f} ms" for sample in samples)
    print(f"\nAfter kill -9: serves in {serves}, lists in {lists}, ends a waiting run in {ends}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
