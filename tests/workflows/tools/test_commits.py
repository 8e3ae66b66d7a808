"""An undo that would go past a payment, and `ctx.commit`, which stops it there."""

import asyncio
from contextlib import suppress

import pytest

from surefoot import Approval, Context, GaveUp, Rejected, flow, tool
from surefoot.testing import serve
from surefoot.workflows.runtime import checkpoints
from tests.support import approve_all, request


@pytest.fixture
def claim(ledger):
    @tool(effect="write", undo=lambda n: ledger.add("release", n))
    def claim(n: int) -> None: ...

    return claim


@tool(effect="irreversible", approval=Approval(when=lambda: False))
def pay() -> None: ...


async def test_a_report_warns_of_an_undo_that_went_past_a_payment(claim):
    @flow
    async def settle(ctx: Context) -> None:
        async with ctx.undoing():
            await ctx.call(claim, n=1)
            await ctx.call(pay)
            await ctx.call(claim, n=2)
            raise GaveUp("The books are closed.")

    async with serve(settle) as client:
        result = await (await client.start(settle)).result()
    assert "Warning: calls before step 2, pay(), were undone" in result.report
    assert {write.step: write.undone_past for write in result.writes} == {1: 2, 2: None, 3: None}


async def test_nothing_before_a_commit_is_undone_by_any_block(claim, ledger, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 0)

    @flow
    async def inner(ctx: Context) -> None:
        async with ctx.undoing():
            await ctx.call(claim, n=2)
            await ctx.call(pay)
            ctx.commit()

    @flow
    async def settle(ctx: Context) -> None:
        restarted = ctx.restore(bool)
        async with ctx.undoing():
            if not restarted:
                await ctx.call(claim, n=1)
                await ctx.run(inner)
                await ctx.call(claim, n=3)
                await ctx.checkpoint(True)
            raise GaveUp(f"Restarted: {restarted}.")

    async with serve(settle) as client:
        result = await (await client.start(settle)).result()
    assert ledger.entries == [("release", 3)]
    assert "Restarted: True" in result.report and "Warning" not in result.report


@pytest.mark.parametrize("fate", ["rejected", "cancelled while paying", "cancelled in doubt"])
async def test_a_commit_after_a_tool_leaves_no_gap_for_a_cancel(claim, ledger, fate):
    go = asyncio.Event()

    @tool(effect="irreversible")
    async def wire() -> None:
        ledger.add("wired")
        if fate == "cancelled in doubt":
            raise ConnectionError
        await go.wait()

    @flow
    async def settle(ctx: Context) -> None:
        with suppress(Rejected):
            async with ctx.undoing():
                ctx.commit(after=wire)
                await ctx.call(claim, n=1)
                await ctx.call(wire)

    async with serve(settle) as client:
        run = await client.start(settle)
        asked = await request(run)
        if fate == "rejected":
            await run.reject(asked.id, by="ana")
        else:
            await run.approve(asked.id, by="ana")
            await (request(run) if fate == "cancelled in doubt" else ledger.has("wired"))
            await run.cancel()
            go.set()
        await run.result()
    assert ledger.entries == ([("release", 1)] if fate == "rejected" else ["wired"])


async def test_a_fork_undoes_only_what_came_after_its_commit(claim, ledger):
    @flow
    async def settle(ctx: Context) -> None:
        async with ctx.undoing():
            ctx.commit(after=pay)
            await ctx.call(claim, n=1)
            await ctx.call(pay)
            await ctx.call(claim, n=2)
            raise GaveUp("The books are closed.")

    async with serve(settle) as client:
        first = await client.start(settle)
        await first.result()
        result = await approve_all(await first.fork())
    assert ledger.entries == [("release", 2)] * 2 and "Warning" not in result.report
