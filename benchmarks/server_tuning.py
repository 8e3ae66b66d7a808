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

from surefoot.workers.embedded import TUNING, DevServer, find_binary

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

        async with Worker(
            client,
            task_queue="bare",
            workflows=[Bare],
            activities=[step],
            workflow_runner=UnsandboxedWorkflowRunner(),
        ):
            return [
                await seconds(run(client, steps=1)),
                await median(lambda: seconds(run(client, steps=20))),
                await median(lambda: seconds(run(client, timers=1))),
                await median(lambda: seconds(run(client, sequels=1))),
                await median(listing_lag),
                await seconds(many()),
            ]


async def main(wanted: list[str]) -> None:
    rows: dict[str, Mapping[str, object]] = {"tuned": TUNING, "untuned": {}}
    for name in TUNING:
        # Reading from fewer partitions than are written to would lose tasks.
        name = name.replace("ReadPartitions", "").replace("WritePartitions", "")
        rows[f"without {name}"] = {k: v for k, v in TUNING.items() if not k.startswith(name)}
    binary = await find_binary()
    print("| ms | first run | 20 activities | 50 ms timer | continue-as-new | listed | 20 runs |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for row, tuning in rows.items():
        if not wanted or any(word in row for word in wanted):
            figures = " | ".join(f"{s * 1000:.0f}" for s in await measure(binary, tuning))
            print(f"| {row} | {figures} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
