"""Workers that are killed, drained and redeployed, a server that restarts, and resets."""

import asyncio
import json
import signal
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from temporalio.client import Client as TemporalClient

import surefoot
from surefoot import Approval, Context, ToolContext, flow, tool
from surefoot.client import decisions
from surefoot.connection.connect import open_throwaway
from surefoot.connection.embedded import DevServer, find_binary
from surefoot.definitions.app import App
from surefoot.runner import served
from surefoot.testing import call, serve
from tests.support import (
    APPS,
    approve_all,
    failed_tasks,
    fleet,
    history,
    next_request,
    request,
    reset,
    until,
)

BANK = APPS / "bank.py"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(decisions, "_A_MOMENT", 0.2)


async def test_a_waiting_run_survives_its_worker_and_its_server(tmp_path, ledger):
    binary = await find_binary()
    with DevServer(binary, database=tmp_path / "temporal.db") as server:
        temporal = await TemporalClient.connect(server.address)
        async with fleet(BANK, tmp_path, temporal=temporal) as workers:
            await workers.start()
            run = await workers.client.start("payment", 5)
            asked = await request(run)
            waiting = asyncio.create_task(run.result())
            await workers.kill()
            server.kill()
            await asyncio.to_thread(server.start)
            assert await run.pending() == [asked] == await until(workers.client.pending)
            decision = json.dumps({"id": asked.id, "approved": True, "by": "ana"})
            for _ in range(2):
                command = await asyncio.create_subprocess_exec(
                    *(binary, "workflow", "signal", "--address", server.address, "-w", run.id),
                    *("--name", "decide", "--input", decision),
                )
                assert await command.wait() == 0
            assert ledger.entries == []
            await workers.start()
            assert (await waiting).output == "paid"
            decisions = (await run.trajectory()).decisions
    assert ledger.entries == [("pay", 5)]
    assert [each.type for each in decisions] == ["approval_decided", "decision_ignored"]


async def test_a_worker_dies_between_an_effect_and_its_acknowledgement(tmp_path, ledger):
    async with fleet(BANK, tmp_path) as workers:
        doomed = await workers.start()
        paying = await workers.client.start("payment", 666)
        await paying.approve((await request(paying)).id, by="ana")
        await doomed.wait()
        storing = await workers.client.start("storing")
        await (await workers.start()).wait()
        await workers.start()
        doubt = await request(paying)
        assert doubt.kind == "in_doubt" and "worker died" in doubt.reason
        await paying.resolve(doubt.id, by="ana", happened=True, result="paid, I checked")
        assert (await paying.result()).output == "paid, I checked"
        assert (await storing.result()).status == "completed"
    first, second = (entry for entry in ledger.entries if entry[0] == "put")
    assert ledger.entries.count(("pay", 666)) == 1 and first == second


async def test_sigterm_waits_for_a_write(tmp_path, ledger):
    async with fleet(BANK, tmp_path) as workers:
        old = await workers.start()
        run = await workers.client.start("migration")
        await ledger.has("migrating")
        old.send_signal(signal.SIGTERM)
        # Longer than the worker's grace period and the heartbeat timeout together.
        await asyncio.gather(asyncio.sleep(17), workers.start())
        assert old.returncode is None
        Path(f"{ledger.path}.go").touch()
        assert ((await run.result()).output, await old.wait()) == ("migrated", 0)
    assert ledger.entries == ["migrating"]


async def test_a_changed_agent_keeps_its_open_runs_under_todays_policy(tmp_path, ledger):
    def model(messages):
        results = [message.content for message in messages if message.role == "tool"]
        steps = [call("pay", cents=5), call("audit"), call("notify")]
        return steps[len(results)] if len(results) < 3 else f"{messages[0].content} {results}"

    async with fleet(BANK, tmp_path, model=model) as workers:
        await workers.start()
        run = await workers.client.start("clerk", "go")
        asked = await request(run)
        await workers.kill()
        await workers.start(DEPLOY="second")
        await run.approve(asked.id, by="ana")
        now_gated = await next_request(run, asked)
        assert (now_gated.tool, ledger.entries) == ("notify", [("pay", 5)])
        await run.approve(now_gated.id, by="ana")
        output = (await run.result()).output
        assert not await failed_tasks(workers.client, run)
    assert output.startswith("Old.") and "has no tool audit" in output
    assert ledger.entries == [("pay", 5), "notify"]


async def test_a_flow_that_no_longer_replays_stalls_until_the_rollback(tmp_path, ledger, impatient):
    async with fleet(BANK, tmp_path) as workers:
        await workers.start()
        run = await workers.client.start("payment", 5)
        asked = await request(run)
        await workers.kill()
        await workers.start(DEPLOY="broken")
        assert await run.approve(asked.id, by="ana") == "queued"

        async def stalled():
            return (await run.trajectory()).stalled

        assert "ondeterminism" in await until(stalled)
        await workers.kill(signal.SIGTERM)
        await workers.start()
        assert (await run.result()).output == "paid"
    assert ledger.entries == [("pay", 5)]


async def test_with_no_worker_up_a_decision_counts_only_if_it_came_in_time(
    tmp_path, ledger, impatient
):
    async with fleet(BANK, tmp_path) as workers:
        await workers.start(EXPIRY="6")
        timely, late = [await workers.client.start("payment", cents) for cents in (1, 2)]
        first, second = await request(timely), await request(late)
        await workers.kill()
        assert await timely.approve(first.id, by="ana") == "queued"
        await asyncio.sleep((second.expires_at - datetime.now(UTC)).total_seconds() + 0.1)
        assert await late.approve(second.id, by="ana") == "queued"
        await workers.start()
        assert (await timely.result()).output == "paid"
        assert (await late.result()).stop_reason == "rejected"
    assert ledger.entries == [("pay", 1)]


async def test_another_apps_worker_on_the_queue_does_no_harm(ledger):
    @tool(effect="write")
    def mine(n: int) -> None:
        ledger.add(n)

    @flow
    async def job(ctx: Context) -> None:
        for n in range(16):
            await ctx.call(mine, n=n)

    @flow
    async def other(ctx: Context) -> None: ...

    async with (
        serve(job, disable_eager_activity_execution=True) as client,
        served(await open_throwaway(), App([other]), client.task_queue),
    ):
        run = await client.start(job)
        assert (await run.result()).status == "completed"
        assert "WrongWorker" in (await history(client, run)).to_json()
    assert ledger.entries == list(range(16))


@pytest.mark.parametrize("to", [0, 1])
async def test_a_reset_never_pays_again_unasked(ledger, to):
    @tool(effect="irreversible")
    def pay() -> str:
        ledger.add("pay")
        return "paid"

    @flow
    async def job(ctx: Context) -> str:
        return await ctx.call(pay)

    async def doubt_or_end():
        trajectory = await run.trajectory()
        for asked in trajectory.pending:
            if asked.kind == "in_doubt":
                return asked
            if to == 0:
                await run.approve(asked.id, by="ana")
        assert not trajectory.finished_at
        return None

    async with serve(job) as client:
        run = await client.start(job)
        await approve_all(run)
        await reset(client, run, to)
        doubt = await until(doubt_or_end)
        assert "reset" in doubt.reason and ledger.entries == ["pay"]
        await run.resolve(doubt.id, by="ana", happened=False)
        await run.approve((await request(run)).id, by="ana")
        assert (await run.result()).output == "paid" and ledger.entries == ["pay"] * 2
        await reset(client, run, -1 if to else 0)
        if to:
            assert (await run.result()).output == "paid"
        else:
            await until(doubt_or_end)
    assert ledger.entries == ["pay"] * 2


async def test_after_a_reset_reconcile_answers_and_keys_stay_the_same(ledger):
    def find(ctx: ToolContext):
        return "found" if ctx.idempotency_key in ledger.entries else None

    @tool(effect="irreversible", approval=Approval(when=lambda: False), reconcile=find)
    def pay(ctx: ToolContext) -> str:
        ledger.add(ctx.idempotency_key)
        return "paid"

    @flow
    async def job(ctx: Context) -> str:
        return await ctx.call(pay)

    async with serve(job) as client:
        run = await client.start(job)
        await run.result()
        for _ in range(2):
            await reset(client, run, 0)
            assert (await run.result()).output == "found"
    assert len(ledger.entries) == 1


async def test_a_script_leaves_another_apps_queued_run_alone(monkeypatch):
    @flow
    async def mine(ctx: Context) -> None:
        await ctx.sleep(timedelta(seconds=1))

    @flow
    async def theirs(ctx: Context) -> str:
        return "unharmed"

    temporal = (await open_throwaway()).temporal
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal.service_client.config.target_host)
    monkeypatch.setenv("SUREFOOT_TASK_QUEUE", uuid.uuid4().hex)
    queued = await (await surefoot.connect()).start(theirs)
    assert (await surefoot.run(mine)).status == "completed"
    async with surefoot.serve(theirs):
        assert (await queued.result()).output == "unharmed"
