"""Nothing that is done to a parent makes a child's payment again unasked."""

from datetime import timedelta

import pytest

from surefoot import Context, GaveUp, flow
from surefoot.client.bulk_retry import matching
from surefoot.testing import serve
from tests.support import request, reset, until
from tests.workflows.children.payables import in_inbox, pay, settle, unique, wire


@flow
async def strict(ctx: Context, invoices: list[str]) -> list[str]:
    return [result.output for result in await ctx.map(settle, invoices)]


async def ended(starting):
    run = await starting
    await run.result()
    return run


async def reject(client, asked):
    await client.get(asked.run_id).reject(asked.id, by="ana")


async def test_a_retry_reuses_completed_children_and_retries_the_failed(bank):
    @flow
    async def grandparent(ctx: Context) -> list[str]:
        return (
            await (await ctx.start(strict, ["A", "down B", "wire C", "down D"])).result()
        ).output

    async with serve(grandparent) as client:
        first = await ended(client.start(grandparent))
        second = await ended(first.retry())
        assert sorted(bank.paid) == ["A", "wire C"]

        async def failed():
            return len(runs := await client.runs("settle", state="failed")) == 4 and runs

        latest = [run for run in await until(failed) if not run.superseded_by]
        assert {run.name for run in (await matching(client))[0]} == {"grandparent"}
        assert len((await matching(client, name="settle"))[0]) == 4
        bank.down = False
        by_hand = await ended(client.get(latest[0].id).retry())
        assert (await by_hand.trajectory()).parent == latest[0].parent
        third = await second.retry()
        assert (await third.result()).output == [
            "paid A",
            "paid down B",
            "wired wire C",
            "paid down D",
        ]
        assert (await (await third.fork(at=1)).result()).status == "completed"
    assert sorted(bank.paid) == ["A", "down B", "down D", "wire C"]


async def test_a_terminated_parent_cancels_its_children_and_its_retry_carries_them_on(bank):
    async with serve(strict) as client:
        run = await client.start(strict, ["A", "big wire 1", "big wire 2"])
        refused, _ = await in_inbox(client, 2)
        await reject(client, refused)
        await client.get(refused.run_id).result()
        await until(lambda: bank.paid)
        await client.temporal.get_workflow_handle(run.id).terminate()
        assert "surefoot runs --parent" in (await run.result()).report
        retry = await run.retry()

        async def asked_again():
            return [each for each in await client.pending() if "-fork-" in each.run_id]

        (asked,) = await until(asked_again)
        assert asked.args != refused.args
        await client.get(asked.run_id).approve(asked.id, by="ana")
        assert "stopped (rejected)" in (await retry.result()).report
    assert bank.paid == ["A", asked.args["invoice"]]


@pytest.mark.parametrize("first, then", [("child", "child"), ("child", "own"), ("own", "child")])
async def test_a_fork_that_asks_for_other_work_pays_only_with_approval(first, then, bank):
    @flow
    async def parent(ctx: Context) -> None:
        if (then if "-fork-" in ctx.run_id else first) == "own":
            await ctx.call(pay, f"A {ctx.uuid()}")
        else:
            await ctx.start(settle, f"A {ctx.uuid()}")

    async with serve(parent) as client:
        run = await ended(client.start(parent))
        fork = await run.fork()
        (asked,) = await in_inbox(client)
        assert run.id in asked.details and "may repeat" in asked.details
        await reject(client, asked)
        await fork.result()
    assert len(bank.paid) == 1


async def test_a_failed_child_that_the_parent_made_up_for_is_retried_only_with_approval(bank):
    @flow
    async def parent(ctx: Context) -> None:
        if (await (await ctx.start(settle, "down A")).result()).status != "completed":
            await ctx.call(wire, "A by cheque")
        raise GaveUp("Something else went wrong.")

    async with serve(parent) as client:
        run = await ended(client.start(parent))
        bank.down = False
        retry = await run.retry()
        (asked,) = await in_inbox(client)
        assert "A by cheque" in asked.details and "may have made up for it" in asked.details
        await reject(client, asked)
        await retry.result()
        await ended(run.fork())
    assert bank.paid == ["A by cheque"]


async def test_a_retry_asks_once_temporal_may_have_forgotten_the_children(bank, monkeypatch):
    async def none(_):
        return timedelta()

    monkeypatch.setattr("surefoot.activities.children._retention", none)
    async with serve(strict) as client:
        retry = await (await ended(client.start(strict, ["down"]))).retry()
        assert "may no longer keep" in (await in_inbox(client))[0].details
        await retry.cancel()
        await retry.result()


@pytest.mark.parametrize("first, then", [("child", "child"), ("child", "own"), ("own", "child")])
async def test_a_run_that_follows_repeats_an_irreversible_call_only_with_approval(
    first, then, bank
):
    @flow
    async def parent(ctx: Context, how: str) -> None:
        await (ctx.call(wire, "wire A") if how == "own" else ctx.start(settle, "wire A"))

    async with serve(parent) as client:
        run = await ended(client.start(parent, first))
        follower = await client.start(parent, then, follows=run.id)
        (asked,) = await in_inbox(client)
        assert asked.details.count("went through") == 1
        await reject(client, asked)
        await follower.result()
    assert bank.paid == ["wire A"]


async def test_a_reset_finds_the_same_children_and_asks_about_new_ones(bank):
    @flow
    async def parent(ctx: Context) -> str:
        (result,) = await ctx.map(settle, ["A"])
        await ctx.request(result.output)
        await ctx.start(settle, f"B {ctx.uuid()}")

    async with serve(parent) as client:
        run = await client.start(parent, id=unique())
        await run.answer((await request(run)).id, True, by="ana")
        await run.result()
        await reset(client, run, 0)
        asked = await request(run)
        assert asked.title == "paid A"
        await run.answer(asked.id, True, by="ana")

        async def of_a_child():
            return [each for each in await client.pending() if each.run_id != run.id]

        (asked,) = await until(of_a_child)
        assert "was reset" in asked.details
        await reject(client, asked)
        await run.result()
    assert len(bank.paid) == 2


async def test_a_reset_while_a_child_is_open_pays_once(bank):
    async with serve(strict) as client:
        run = await client.start(strict, ["slow"])
        await until(lambda: bank.paid)
        await reset(client, run, -1)
        bank.clears.set()
        await run.result()
    assert bank.paid == ["slow"]
