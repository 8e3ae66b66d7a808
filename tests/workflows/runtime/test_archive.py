"""The archive, where it meets forks, follow-ups, resets, keys, audits and other workers."""

from contextlib import suppress

import pytest

from surefoot import Approval, Context, GaveUp, Rejected, Result, ToolError, audit_rows, flow, tool
from surefoot.activities.llm import activity as llm_activity
from surefoot.history import archive
from surefoot.storage.store import PayloadStore, PayloadUnreadable
from surefoot.testing import serve
from surefoot.workflows.runtime import checkpoints
from tests.support import Ledger, history, next_request, request, reset, result_of, waits_for
from tests.workflows.approvals.test_repeats import forget

UNATTENDED = Approval(when=lambda: False)
effects = Ledger()


@pytest.fixture(autouse=True)
def archived_at_each_checkpoint_and_read_back(monkeypatch, ledger):
    monkeypatch.setenv("LEDGER", str(ledger.path))
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 0)
    monkeypatch.setattr(archive, "THRESHOLD_BYTES", 0)
    monkeypatch.setattr(archive, "_MOST_CACHED", 0)


@tool(effect="irreversible", approval=UNATTENDED)
def pay(n: int) -> None:
    effects.add(n)


async def pay_two(ctx: Context) -> None:
    for n in range(ctx.restore(int) or 0, 2):
        await ctx.call(pay, n=n)
        await ctx.checkpoint(n + 1)


@flow
async def batch(ctx: Context) -> None:
    await pay_two(ctx)
    await ctx.request("Go on?")
    await ctx.call(pay, n=2)


@flow
async def again(ctx: Context) -> None:
    await ctx.call(pay, n=0)


async def refuse_the_repeat(run, of):
    asked = await request(run)
    assert f"The same call (step 1 of run {of.id}) went through" in asked.details
    await run.reject(asked.id, by="ana")
    await run.result()


async def test_a_terminated_run_is_reported_retried_forked_and_followed(ledger):
    async with serve(batch, again) as client:
        run = await client.start(batch)
        await request(run)
        await client.temporal.get_workflow_handle(run.id).terminate()
        assert "pay(n=0)" in (await run.result()).report

        retry = await run.retry()
        await retry.approve((await request(retry)).id, by="ana")
        assert [write.reused for write in (await retry.result()).writes] == [True, True, False]
        await refuse_the_repeat(await client.start(again, follows=retry.id), of=run)
        await refuse_the_repeat(await run.fork(at=1), of=run)
    assert ledger.entries == [0, 1, 2]


async def test_a_run_whose_first_executions_are_gone_is_reported_audited_and_followed(ledger):
    async with serve(batch, again) as client:
        run = await client.start(batch)
        await request(run)
        started = (await history(client, run)).events[0].workflow_execution_started_event_attributes
        await forget(client, run, started.continued_execution_run_id)
        await client.temporal.get_workflow_handle(run.id).terminate()
        assert [write.args["n"] for write in (await run.result()).writes] == [0, 1]
        assert [row.args["n"] for row in await run.audit() if row.kind == "write"] == [0, 1]
        await refuse_the_repeat(await client.start(again, follows=run.id), of=run)
    assert ledger.entries == [0, 1]


@pytest.mark.parametrize("ended", [False, True])
async def test_a_reset_after_a_checkpoint_is_read_on_its_new_branch_and_repeats_no_write(
    ledger, ended
):
    @flow
    async def long(ctx: Context) -> None:
        await pay_two(ctx)
        await ctx.call(pay, n=2)
        await ctx.request("Done?")

    async with serve(long) as client:
        run = await client.start(long)
        question = await request(run)
        if ended:
            await run.approve(question.id, by="ana")
            await run.result()
        await reset(client, run, to=0)
        doubt = await request(run)
        assert doubt.title == "Did pay(n=2) happen?"
        await run.resolve(doubt.id, by="ana", happened=True)
        await run.approve((await next_request(run, doubt)).id, by="ana")
        assert [write.state for write in (await run.result()).writes] == ["stands"] * 3
    assert ledger.entries == [0, 1, 2]


async def test_an_edit_into_an_archived_call_is_shown_that_call(ledger):
    @tool(effect="irreversible", approval=Approval(when=lambda n: n > 0))
    def refund(n: int) -> None:
        ledger.add(n)

    @flow
    async def long(ctx: Context) -> None:
        if not ctx.restore(bool):
            await ctx.call(refund, n=0)
            await ctx.checkpoint(True)
        with suppress(Rejected):
            await ctx.call(refund, n=1)

    async with serve(long) as client:
        run = await client.start(long)
        first = await request(run)
        await run.approve(first.id, by="ana", args={"n": 0})
        await next_request(run, first)
        await refuse_the_repeat(run, of=run)
    assert ledger.entries == [0]


async def test_the_undo_of_an_archived_write_frees_its_key_and_on_finish_sees_both(ledger):
    @tool(effect="write", once=lambda seat: seat, undo=lambda seat: ledger.add("undone"))
    def book(seat: str) -> None:
        ledger.add("booked")

    @tool(effect="idempotent")
    async def file_away(result: Result) -> None:
        rows = await audit_rows(result.run_id)
        ledger.add([write.state for write in result.writes], [row.outcome for row in rows])

    @flow(on_finish=file_away)
    async def long(ctx: Context) -> None:
        if (done := ctx.restore(int) or 0) < 2:
            with suppress(GaveUp):
                async with ctx.undoing():
                    if not done:
                        await ctx.call(book, seat="1A")
                        await ctx.checkpoint(1)
                    with pytest.raises(ToolError, match="already done"):
                        await ctx.call(book, seat="1A")
                    raise GaveUp("No.")
            await ctx.checkpoint(2)
        await ctx.call(book, seat="1A")

    async with serve(long) as client:
        assert (await result_of(client, long)).report == ""
    states = ["undone", "stands"]
    assert ledger.entries == ["booked", "undone", "booked", (states, states)]


async def test_what_needs_no_archived_write_works_while_the_store_is_down(monkeypatch):
    async def unreachable(*_):
        raise PayloadUnreadable("The bucket is down.")

    @flow
    async def long(ctx: Context) -> None:
        await pay_two(ctx)
        await ctx.wait_for("go")
        await ctx.request(await ctx.ask("Write a question."))

    # As if the model call had landed on another worker, which reads its prompt from the history.
    monkeypatch.setattr(llm_activity, "shared", lambda key: None)
    async with serve(long, model=["Fine?"]) as client:
        run = await client.start(long)
        await waits_for(run, "event")
        with monkeypatch.context() as outage:
            outage.setattr(PayloadStore, "retrieve", unreachable)
            await run.notify("go")
            asked = await request(run)
            await run.pause(by="ana")
            await run.resume(by="ana")
            await client.start(long, id=run.id)
        await run.approve(asked.id, by="ana")
        assert (await run.result()).status == "completed"
