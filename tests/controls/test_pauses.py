"""Once a pause has returned, no matching write begins."""

import asyncio
import time
from datetime import timedelta

import pytest

from surefoot import Agent, Context, GaveUp, TryLater, UsageError, flow, resource, tool, use
from surefoot.client import pauses as client_pauses
from surefoot.controls.pauses import Pauses
from surefoot.errors import Unavailable
from surefoot.testing import call, serve
from surefoot.workflows.controls import wakeups
from surefoot.workflows.runtime import checkpoints
from tests.support import approve_all, deploys, history, request, until, waits_for


@pytest.fixture
def shop(ledger):
    class Shop:
        @tool(effect="write", undo=lambda n: ledger.add("unbook", n))
        def book(n: int) -> None:
            ledger.add("book", n)

        @tool(effect="irreversible")
        async def pay(cents: int) -> str:
            ledger.add("pay", cents)
            return "paid"

        @flow(tools=[book, pay])
        async def order(ctx: Context, n: int) -> str:
            async with ctx.undoing():
                await ctx.call("book", n=n)
                return await ctx.call("pay", cents=n)

        clerk = Agent("clerk", tools=[book])

        @flow(tools=[clerk])
        async def office(ctx: Context) -> str:
            return await ctx.call("clerk", task="go")

    return Shop


def booking(messages):
    return "done" if messages[-1].role == "tool" else call("book", n=99)


async def test_a_pause_needs_no_worker_and_holds_an_approved_edit_and_a_later_run(
    shop, ledger, monkeypatch
):
    # Only the resume itself can wake the runs.
    monkeypatch.setattr(wakeups, "_SHORTEST", timedelta(hours=1))
    async with deploys() as deploy:
        async with deploy(shop.order) as client:
            first = await client.start(shop.order, 1)
            asked = await request(first)
        await first.approve(asked.id, by="ana", args={"cents": 7})
        pause = await client.pause(by="bo", reason="Fraud alert")
        later = await client.start(shop.order, 2)
        async with deploy(shop.order):
            wait = await waits_for(first, "pause")
            await waits_for(later, "pause")
        assert wait.text == "the task queue to be resumed (paused by bo: Fraud alert)"
        assert ledger.entries == [("book", 1)]
        assert await client.pause(by="cy") == pause and await client.pauses() == [pause]

        async def listed():
            return all(run.waits for run in await client.runs())

        await until(listed)
        assert await client.resume(tool="pay") is None
        await client.resume(by="cy", reason="False alarm")
        async with deploy(shop.order):
            await asyncio.gather(first.result(), approve_all(later))
    assert sorted(ledger.entries) == [("book", 1), ("book", 2), ("pay", 2), ("pay", 7)]
    assert (await first.trajectory()).tool_calls[1].attempts == 1
    (lifted,) = await client.pauses(resumed=True)
    assert (lifted.by, lifted.resumed.by, lifted.resumed.reason) == ("bo", "cy", "False alarm")
    assert lifted.at < lifted.resumed.at


async def test_a_pause_holds_only_what_it_names_also_in_a_sub_agent_and_a_follower(shop, ledger):
    async with serve(shop.order, shop.office, model=booking) as client:
        before = await client.start(shop.office)
        await before.result()
        await asyncio.gather(client.pause(shop.clerk), client.pause("order", shop.pay))
        office = await client.start(shop.office, follows=before.id)
        order = await client.start(shop.order, 1)
        await order.approve((await request(order)).id, by="ana")
        assert "clerk to be resumed" in (await waits_for(office, "pause")).text
        assert "the tool pay in order" in (await waits_for(order, "pause")).text
        await client.resume("clerk")
        assert (await office.result()).output == "done"
        assert ledger.entries == [("book", 99), ("book", 1), ("book", 99)]


async def test_a_cancel_ends_the_wait_and_its_undo_and_a_retry_wait_for_the_resume(shop, ledger):
    async with serve(shop.order) as client:
        run = await client.start(shop.order, 1)
        asked = await request(run)
        await client.pause()
        await run.approve(asked.id, by="ana")
        await waits_for(run, "pause")
        await run.cancel()

        async def undo_waits():
            return [wait.step for wait in (await run.trajectory()).waits] == [1]

        await until(undo_waits)
        assert ledger.entries == [("book", 1)]
        await client.resume()
        result = await run.result()
        assert [(write.tool, write.state) for write in result.writes] == [("book", "undone")]
        await client.pause(tool="book")
        again = await run.retry()
        await again.approve((await request(again)).id, by="ana")
        await waits_for(again, "pause")
    assert ledger.entries == [("book", 1), ("unbook", 1)]


async def test_a_paused_run_takes_no_step_of_any_kind_even_after_a_checkpoint(ledger, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 1)

    @flow
    async def job(ctx: Context) -> str:
        if not ctx.restore(bool):
            await ctx.wait_for("go")
            await ctx.checkpoint(True)
        return await ctx.ask("Well?")

    async with serve(job, model=lambda _: ledger.add("asked") or "fine") as client:
        run, other = await client.start(job), await client.start(job)
        await run.pause(by="bo")
        await asyncio.gather(run.notify("go"), other.notify("go"))
        await other.result()
        assert run.id in (await waits_for(run, "pause")).text
        assert ledger.entries == ["asked"]
        assert (await run.resume()).by == "bo"
        assert (await run.result()).output == "fine"
        with pytest.raises(UsageError, match="has ended"):
            await run.pause()


async def test_no_write_begins_after_the_pause_has_returned():
    began = []

    @tool(effect="write")
    def post(n: int) -> None:
        began.append(time.monotonic())

    @flow
    async def busy(ctx: Context) -> None:
        for n in range(1000):
            await ctx.call(post, n=n)
            await ctx.sleep(timedelta(milliseconds=1))

    async with serve(busy) as client:
        runs = [await client.start(busy) for _ in range(3)]
        await until(lambda: len(began) > 3)
        await client.pause(tool=post)
        returned = time.monotonic()
        for run in runs:
            await waits_for(run, "pause")
        assert max(began) < returned


async def test_a_write_that_was_held_up_after_its_check_is_checked_again(ledger, monkeypatch):
    from surefoot.definitions import signatures

    held_up, go_on = asyncio.Event(), asyncio.Event()

    @resource
    def bank():
        yield "bank"

    @tool(effect="write")
    def post(connection: str = use(bank)) -> None:
        ledger.add("post")

    @flow
    async def job(ctx: Context) -> None:
        await ctx.call(post)

    async def slowly(_):
        held_up.set()
        await go_on.wait()

    monkeypatch.setattr(signatures, "supplied", slowly)
    async with serve(job) as client:
        run = await client.start(job)
        await held_up.wait()
        await client.pause()
        go_on.set()
        await waits_for(run, "pause")
        assert ledger.entries == []


async def test_a_write_waits_if_the_pauses_cannot_be_read(shop, ledger, monkeypatch):
    async def unreadable(*_):
        raise Unavailable("Temporal is away.")

    async with serve(shop.order) as client:
        with monkeypatch.context() as patch:
            patch.setattr(Pauses, "holding", unreadable)
            run = await client.start(shop.order, 1)
            assert "could not be checked" in (await waits_for(run, "outage")).text
            assert ledger.entries == []
        assert (await approve_all(run)).output == "paid"


async def test_the_time_of_a_pause_is_no_part_of_retry_for_and_calls_share_one_timer(ledger):
    down = {"is": True}

    @tool(effect="idempotent", retry_for=timedelta(seconds=30))
    async def post(n: int) -> None:
        if down["is"]:
            raise TryLater("Down.", after=timedelta(milliseconds=200))
        ledger.add(n)

    @flow
    async def job(ctx: Context) -> None:
        await asyncio.gather(*(ctx.call(post, n=n) for n in range(4)))
        raise GaveUp("Enough.")

    async with serve(job) as client:
        run = await client.start(job)
        await waits_for(run, "outage")
        await client.pause()

        async def all_paused():
            waits = (await run.trajectory()).waits
            return [(wait.kind, wait.until) for wait in waits] == [("pause", None)] * 4

        await until(all_paused)
        kinds = [event.WhichOneof("attributes") for event in (await history(client, run)).events]
        timers = [kind for kind in kinds if kind.startswith("timer_")]
        assert 2 * timers.count("timer_started_event_attributes") - len(timers) <= 1
        down["is"] = False
        await client.resume()
        assert (await run.result()).stop_reason == "gave_up"
    assert sorted(ledger.entries) == [0, 1, 2, 3]


async def test_bad_pauses_are_refused(shop, monkeypatch):
    monkeypatch.setattr(client_pauses, "_MOST_PAUSED_RUNS", 1)
    look = tool(effect="read", name="look")(lambda: None)
    async with serve(shop.order) as client:
        for bad, said in [
            ({"name": ""}, "cannot name"),
            ({"tool": look}, "is a read"),
            ({"reason": "x" * 1001}, "1,000 characters"),
        ]:
            with pytest.raises(UsageError, match=said):
                await client.pause(**bad)
        one, two = await client.start(shop.order, 1), await client.start(shop.order, 2)
        await one.pause()
        with pytest.raises(UsageError, match="the limit"):
            await two.pause()
        await client.temporal.get_workflow_handle(one.id).terminate()
        await two.pause()
        assert [pause.run_id for pause in await client.pauses()] == [two.id]
