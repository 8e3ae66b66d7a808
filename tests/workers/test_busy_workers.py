"""A worker that is blocked or busy is alive. One that is stopped is not."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest

from tests.support import APPS, Ledger, failed_tasks, fleet, until

pytestmark = pytest.mark.slow

BUSY = APPS / "busy.py"


async def start(workers, name, times=1, **args):
    return await workers.client.start("calling", [name, args, times])


async def heartbeat(workers, run):
    """The details of the last heartbeat of the run's one call."""
    description = await workers.client.temporal.get_workflow_handle(run.id).describe()
    return [
        json.loads(payload.data)
        for pending in description.raw_description.pending_activities
        for payload in pending.heartbeat_details.payloads
    ]


async def start_slow_write(workers):
    run = await start(workers, "slow_write")

    async def has_spoken():
        return "halfway" in str(await heartbeat(workers, run))

    await until(has_spoken)
    return run


async def start_with_plugin(workers):
    worker = await asyncio.create_subprocess_exec(
        sys.executable, BUSY, env=workers.env, stdout=subprocess.PIPE
    )
    workers.workers.append(worker)
    assert await worker.stdout.readline() == b"serving\n"


async def block(busy, other, routed_tool):
    ledger = Ledger(busy.env["LEDGER"])
    bystander = await start_slow_write(busy)
    said = await heartbeat(busy, bystander)
    assert said[1:] == ["page 7"]
    blocker = await start(busy, "block")
    await ledger.has("blocking")
    # The blocked worker takes these calls, though Python cannot begin them.
    latecomers = [await start(other, routed_tool, number=n) for n in range(8)]
    finished = asyncio.ensure_future(blocker.result())
    while not (await asyncio.wait([finished], timeout=1))[0]:
        assert await heartbeat(busy, bystander) == said
    ledger.add("release")
    assert finished.result().output == ["unblocked"]
    for run in [bystander, *latecomers]:
        assert (await run.result()).output == ["written"]
    assert sorted(e[1] for e in ledger.entries if e[0] == "routed") == list(range(8))
    (warning,) = [e[1] for e in ledger.entries if e[0] == "warning" and "blocked" in e[1]]
    assert f"Tool block in run {blocker.id}" in warning and "time.sleep(17)" in warning


async def test_a_blocked_worker_is_alive_and_a_stopped_one_is_dead(tmp_path):
    """In one test, since each case spends its time waiting out the heartbeat timeout."""
    for name in ("serve", "plugin"):
        (tmp_path / name).mkdir()
    async with (
        asyncio.timeout(120),
        fleet(BUSY, tmp_path / "serve") as served,
        fleet(BUSY, tmp_path / "plugin") as plugged,
        fleet(BUSY, tmp_path) as other,
    ):
        stopped, *_ = await asyncio.gather(
            other.start(), served.start(), start_with_plugin(plugged)
        )
        lost = await start_slow_write(other)
        stopped.send_signal(signal.SIGSTOP)
        await other.start(
            SERVE_QUEUE=served.client.task_queue, PLUGIN_QUEUE=plugged.client.task_queue
        )
        async with asyncio.TaskGroup() as group:
            group.create_task(block(served, other, "to_serve"))
            group.create_task(block(plugged, other, "to_plugin"))
        assert [write.state for write in (await lost.result()).writes] == ["unknown"]


async def test_only_calls_that_compute_take_turns_and_none_times_out_for_it(tmp_path):
    async with fleet(BUSY, tmp_path) as workers:
        await workers.start()
        computing = await start(workers, "compute", 12, seconds=0.3)
        waiting = [await start(workers, "meet", 20) for _ in range(5)]
        for run in waiting:
            assert (await run.result()).output == ["met"] * 20
        # Unthrottled, every call sees all twelve. The peak depends on the machine's load.
        assert min((await computing.result()).output) <= 6
        assert await failed_tasks(workers.client, computing) == []
        spinning = await start(workers, "spin", 4)
        assert (await spinning.result()).output == ["spun"] * 4
