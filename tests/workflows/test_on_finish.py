"""`on_finish`, and the audit rows that it stores."""

import asyncio
from datetime import timedelta

import pytest
from pydantic import BaseModel

from surefoot import (
    Agent,
    Context,
    GaveUp,
    Limits,
    Result,
    ToolContext,
    ToolError,
    TryLater,
    UsageError,
    audit_rows,
    flow,
    tool,
)
from surefoot.testing import call, replay, serve
from tests.support import approve_all, deploys, request, until


class Receipt(BaseModel):
    cents: int


@tool(effect="irreversible")
def pay(cents: int) -> int:
    return cents


@tool(effect="write", undo=lambda: None)
def book() -> None: ...


async def test_on_finish_gets_the_result_and_the_audit_rows_after_every_ending():
    seen = {}

    @tool(effect="idempotent")
    def archive(result: Result) -> None:
        assert result.run_id not in seen
        seen[result.run_id] = result, asyncio.run(audit_rows(result.run_id))

    @flow(on_finish=archive)
    async def job(ctx: Context, cents: int) -> Receipt:
        async with ctx.undoing():
            await ctx.call(book)
            if cents < 0:
                raise GaveUp("No.")
            return Receipt(cents=await ctx.call(pay, cents=100 // cents))

    async with serve(job) as client:
        runs = done, cancelled, *_ = [await client.start(job, n) for n in (20, 1, -1, 0)]
        for id, task in (("unfit", "many"), ("unread", {"surefoot": 99})):
            id += client.task_queue
            await client.temporal.start_workflow("job", task, id=id, task_queue=client.task_queue)
            runs.append(client.get(id))
        await request(cancelled)
        await cancelled.cancel()
        await approve_all(done)
        results = [await run.result() for run in runs]
        assert [seen[run.id] for run in runs] == [
            (result, await run.audit()) for run, result in zip(runs, results, strict=True)
        ]
    reasons = [result.stop_reason for result in results]
    assert reasons == [None, "cancelled", "gave_up", "error", "refused", "refused"]
    assert seen[done.id][0].output == Receipt(cents=5)
    assert [(row.kind, row.outcome, row.run_state) for row in seen[cancelled.id][1]] == [
        ("write", "undone", "cancelled"),
        ("approval", "withdrawn", "cancelled"),
    ]
    with pytest.raises(UsageError, match="only inside a tool"):
        await audit_rows(done.id)


async def test_a_failing_on_finish_is_recorded_and_changes_no_result_retry_or_replay(ledger):
    @tool(effect="write")
    def archive(ctx: ToolContext, result: Result) -> None:
        if ctx.attempt == 1:
            raise TryLater("Down.", after=timedelta(milliseconds=50))
        ledger.add(result.run_id)
        raise OSError("Disk full")

    @tool(effect="read")
    def look() -> str:
        if not ledger.entries:
            raise ToolError("Not yet.")
        return "there"

    helper = Agent("helper", on_finish=archive)

    @flow(on_finish=archive)
    async def job(ctx: Context) -> str:
        await ctx.call(book)
        await ctx.call(helper, task="Help")
        return await ctx.call(look)

    async with serve(job, model=["ok"]) as client:
        run = await client.start(job)
        assert (await run.result()).stop_reason == "tool_error"
        result = await (again := await run.retry()).result()
        assert (result.output, [write.tool for write in result.writes]) == ("there", ["book"])
        trajectory = await again.trajectory()
        assert (trajectory.notes[-1].tool, trajectory.notes[-1].error) == (
            "archive",
            "OSError: Disk full.",
        )
        assert [len(await each.audit()) for each in (run, again)] == [1, 0]
    await replay(job, trajectory)
    assert ledger.entries == [run.id, again.id]


async def test_on_finish_outlasts_a_checkpoint_a_deploy_and_a_cancel(ledger, monkeypatch):
    monkeypatch.setattr("surefoot.workflows.runtime.checkpoints._LONG_EVENTS", 10)

    def app(up):
        @tool(effect="idempotent", retries=0, retry_for=timedelta(hours=1))
        async def archive(result: Result) -> None:
            if not up:
                raise ConnectionError
            ledger.add(result.status, *[row.kind for row in await audit_rows(result.run_id)])

        return Agent("a", tools=[pay, book], on_finish=archive, limits=Limits(max_turns=9))

    async def waits(run):
        return (await run.trajectory()).waits

    async with deploys([call("pay", cents=1), call("book"), "done", "also done"]) as deploy:
        async with deploy(app(up=False)) as client:
            run = await client.start("a", "go")
            await run.approve((await request(run)).id, by="ana")
            assert "the tool archive" in (await until(lambda: waits(run)))[0].text
            terminated = await client.start("a", "go")
            await until(lambda: waits(terminated))
        await run.cancel()
        await client.temporal.get_workflow_handle(terminated.id).terminate()
        async with deploy(app(up=True)):
            assert (await run.result()).output == "done"
        assert (await terminated.result()).output == "also done"
        described = await client.temporal.get_workflow_handle(run.id).describe()
        assert described.run_id != described.raw_info.first_run_id
        assert [row.step async for row in client.audit()] == [2, 2, 4]
    assert ledger.entries == [("completed", "approval", "write", "write")]


def test_on_finish_takes_only_the_result():
    with pytest.raises(UsageError, match="on_finish= takes a @tool whose one argument is `result"):
        Agent("a", on_finish=book)
