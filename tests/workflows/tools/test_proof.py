"""Wherever it is concluded that a call did not happen, that needs proof."""

import asyncio
import os
import signal
from datetime import UTC, datetime, timedelta

import pytest
from temporalio import activity
from temporalio.exceptions import ApplicationError

from surefoot import Approval, Context, DecisionError, InDoubt, ToolContext, ToolError, flow, tool
from surefoot.client import decisions
from surefoot.storage.blobs import Folder
from surefoot.testing import serve
from tests.support import APPS, deploys, fleet, next_request, request, reset, until

BANK = APPS / "bank.py"
UNASKED = Approval(when=lambda: False)


def calling(the_tool, **args):
    @flow(tools=[the_tool])
    async def job(ctx: Context) -> str:
        try:
            return str(await ctx.call(the_tool, **args))
        except (ToolError, InDoubt) as error:
            return f"{type(error).__name__}: {error}"

    return job


async def test_a_no_does_not_count_while_a_frozen_worker_may_still_pay(tmp_path, ledger):
    async with fleet(BANK, tmp_path) as workers:
        frozen = await workers.start()
        run = await workers.client.start("payment", 777)
        asked = await request(run)
        await run.approve(asked.id, by="ana")
        await ledger.has("freezing")
        await workers.start()
        doubt = await next_request(run, asked)
        with pytest.raises(DecisionError, match="may still take effect until"):
            await run.resolve(doubt.id, by="ana", happened=False)
        assert "may still take effect until" in doubt.details and ledger.entries == ["freezing"]
        os.kill(frozen.pid, signal.SIGCONT)
        await ledger.has(("pay", 777))
        await run.resolve(doubt.id, by="ana", happened=True, result="paid")
        assert (await run.result()).output == "paid"
    assert ledger.entries == ["freezing", ("pay", 777)]


async def test_a_no_is_judged_by_when_it_was_sent(monkeypatch):
    monkeypatch.setattr(decisions, "_A_MOMENT", 0.2)

    @tool(effect="irreversible", approval=UNASKED, timeout=timedelta(seconds=4))
    def pay() -> None:
        raise ConnectionError

    async with deploys() as deploy:
        async with deploy(job := calling(pay)) as client:
            doubt = await request(run := await client.start(job))
        assert await run.resolve(doubt.id, by="ana", happened=False) == "queued"
        await until(lambda: datetime.now(UTC) > doubt.may_land_until)
        await run.resolve(doubt.id, by="ben", happened=False)
        async with deploy(job):
            assert (await run.result()).output.startswith("ToolError")
        early, late = (await run.trajectory()).decisions
    assert "too early" in early.reason and (late.outcome, late.by) == ("not_happened", "ben")


async def test_a_no_does_not_count_while_the_call_that_a_reset_cut_off_may_land(ledger):
    go = asyncio.Event()

    @tool(effect="irreversible", approval=UNASKED)
    async def pay() -> None:
        ledger.add("began")
        await go.wait()

    async with serve(job := calling(pay)) as client:
        run = await client.start(job)
        await ledger.has("began")
        await reset(client, run, 0)
        try:
            with pytest.raises(DecisionError, match="too early"):
                await run.resolve((await request(run)).id, by="ana", happened=False)
        finally:
            go.set()


async def test_a_refusal_says_nothing_about_the_attempt_before_it():
    @tool(effect="idempotent")
    def put(ctx: ToolContext) -> None:
        raise ConnectionError if ctx.attempt == 1 else ToolError("The service is closed.")

    async with serve(job := calling(put)) as client:
        result = await (await client.start(job)).result()
    assert result.output.startswith("InDoubt") and "The service is closed" in result.output
    assert [write.state for write in result.writes] == ["unknown"]


@pytest.mark.parametrize("kind", ["WrongWorker", "NotFoundError", "PayloadUnreadable"])
async def test_no_failure_of_a_users_activity_passes_for_a_refusal(ledger, kind):
    @activity.defn
    async def pay() -> None:
        ledger.add("paid")
        raise ApplicationError("Failed decoding arguments", type=kind, non_retryable=True)

    async with serve(job := calling(tool(effect="write")(pay))) as client:
        assert (await (await client.start(job)).result()).output.startswith("InDoubt")
    assert ledger.entries == ["paid"]


@pytest.fixture
def store(monkeypatch):
    """The methods of the payload store that are named in this set fail."""
    failing = set()

    def flaky(name):
        method = getattr(Folder, name)

        async def maybe(self, *args):
            if name in failing:
                raise OSError("The store is down")
            return await method(self, *args)

        return maybe

    for name in "get", "put":
        monkeypatch.setattr(Folder, name, flaky(name))
    return failing


@pytest.mark.parametrize("then", ["comes back", "cancel"])
async def test_a_write_whose_input_cannot_be_fetched_waits_for_the_store(ledger, store, then):
    @tool(effect="write", approval=True)
    def archive(text: str) -> int:
        ledger.add("archived")
        return len(text)

    async def is_idle():
        found = await client.temporal.get_workflow_handle(run.id).describe()
        return not found.raw_description.pending_activities

    async def refused_twice():
        events = (await client.temporal.get_workflow_handle(run.id).fetch_history()).events
        return sum(e.HasField("activity_task_failed_event_attributes") for e in events) > 1

    async with serve(job := calling(archive, text="x" * 200_000)) as client:
        run = await client.start(job)
        asked = await request(run)
        store.add("get")
        decision = {"id": asked.id, "by": "ana", "approved": True}
        await client.temporal.get_workflow_handle(run.id).signal("decide", decision)
        await until(refused_twice, 15)
        if then == "cancel":
            await run.cancel()
            await until(is_idle)
        store.clear()
        result, said = await run.result(), (await run.trajectory()).notes[0].text
    assert "Step 1 waits" in said and "payload store" in said
    made = ["archived"] * (then != "cancel")
    assert ledger.entries == made and [w.state for w in result.writes] == ["stands"] * len(made)


async def test_a_write_whose_result_cannot_be_stored_is_in_doubt(ledger, store):
    @tool(effect="write")
    def export() -> str:
        ledger.add("exported")
        return "x" * 200_000

    store.add("put")
    async with serve(job := calling(export)) as client:
        assert (await (await client.start(job)).result()).output.startswith("InDoubt")
    assert ledger.entries == ["exported"]
