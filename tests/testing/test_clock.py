"""Skipping time in tests."""

import asyncio
import uuid
from datetime import timedelta

import pytest

from surefoot import (
    Agent,
    Approval,
    Context,
    DecisionError,
    Limits,
    Rejected,
    UsageError,
    flow,
    tool,
)
from surefoot.temporal import run_child
from surefoot.testing import Clock, HttpReply, call, serve
from tests.support import Ledger, failed_tasks, history

SECOND, MINUTE = timedelta(seconds=1), timedelta(minutes=1)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


@pytest.fixture
def clock(ledger, monkeypatch):
    monkeypatch.setenv("LEDGER", str(ledger.path))
    return Clock()


def hours(duration):
    return round(duration / HOUR)


@tool(effect="write")
def book(entry: str) -> None:
    Ledger().add(entry)


@tool(effect="irreversible", approval=Approval(timeout=3 * DAY))
def pay() -> None:
    Ledger().add("paid")


@flow
async def settle(ctx: Context) -> list[object]:
    began = ctx.now()
    try:
        await ctx.call(pay)
        outcome = await ctx.wait_for("settled", timeout=3 * DAY)
    except (Rejected, TimeoutError) as error:
        outcome = type(error).__name__
    return [outcome, hours(ctx.now() - began)]


async def test_the_test_decides_who_is_in_time(clock, ledger):
    async with serve(settle, clock=clock) as client:
        ignored, unsettled, settled = [await client.start(settle) for _ in range(3)]
        await clock.advance(3 * DAY - HOUR)
        for run in unsettled, settled:
            (request,) = await run.pending()
            assert hours(request.expires_at - clock.now()) == 1
            await run.approve(request.id, by="ana")
        await clock.advance(3 * DAY - HOUR)
        assert (await ignored.result()).output == ["Rejected", 72]
        await settled.notify("settled", "A1")
        assert (await clock.advance_to_end(unsettled)).output == ["TimeoutError", 143]
        assert (await settled.result()).output == ["A1", 142]
        trajectory = await settled.trajectory()
        assert hours(trajectory.finished_at - trajectory.started_at) == 142
        assert [hours(step.started_at - trajectory.started_at) for step in trajectory.steps] == [71]
        assert not await failed_tasks(client, unsettled)
    assert ledger.entries == ["paid", "paid"]


async def test_what_is_sent_after_a_skipped_timeout_is_late_even_if_the_timer_has_not_fired(
    clock, ledger
):
    async with serve(settle, clock=clock) as client:
        unapproved, unsettled = await client.start(settle), await client.start(settle)
        await clock.advance(timedelta())
        await unsettled.approve((await unsettled.pending())[0].id, by="ana")
        (request,) = await unapproved.pending()
        await clock.advance(timedelta())
        # What a test could hit only by chance: a timer that is due, and about to be fired.
        async with clock._skipper._skipping:
            clock._timeline.skip(4 * DAY)
            await unsettled.notify("settled", "A1")
            with pytest.raises(DecisionError, match="already expired"):
                await unapproved.approve(request.id, by="ana")
        assert (await unsettled.result()).output == ["TimeoutError", 96]
        assert (await unapproved.result()).output == ["Rejected", 96]
    assert ledger.entries == ["paid"]


async def test_sleeps_and_a_deadline_span_continue_as_new(clock, ledger, monkeypatch):
    monkeypatch.setattr("surefoot.workflows.runtime.checkpoints._LONG_EVENTS", 1)

    @flow
    async def remind(ctx: Context) -> None:
        days = ctx.restore(int) or 0
        while True:
            await ctx.sleep(DAY)
            await ctx.call(book, entry=f"day {(days := days + 1)}")
            await ctx.checkpoint(days)

    # With no cache, the run is replayed for each of its tasks.
    async with serve(remind, clock=clock, max_cached_workflows=0) as client:
        await clock.advance(30 * DAY)
        began = clock.now()
        run = await client.start(remind, limits=Limits(deadline=3 * DAY + HOUR))
        await clock.advance(2 * DAY)
        assert ledger.entries == ["day 1", "day 2"]
        assert (await clock.advance_to_end(run)).stop_reason == "deadline"
        assert hours(clock.now() - began) == 73 and len(ledger.entries) == 3
        started = (await history(client, run)).events[0]
        assert started.workflow_execution_started_event_attributes.continued_execution_run_id


async def test_a_retry_does_not_sleep_again_and_a_timer_nearly_skipped_fires_by_itself(clock):
    @flow
    async def nap(ctx: Context) -> None:
        await ctx.sleep(DAY)
        await ctx.ask("Well?")

    script = [HttpReply(400, "No."), "Yes."]
    async with serve(nap, model=script, clock=clock) as client:
        run = await client.start(nap)
        await clock.advance(DAY - SECOND)
        assert (await run.result()).status == "failed"
        assert (await (await run.retry()).result()).status == "completed"


async def test_outages_of_a_model_and_a_tool_are_waited_out(clock):
    back = clock.now() + 2 * MINUTE

    @tool(effect="read", retry_for=HOUR)
    def look() -> str:
        if clock.now() < back:
            raise ConnectionError
        return "found"

    def model(messages):
        if len(messages) == 1:
            return call("look")
        return "Done." if clock.now() > back + 2 * MINUTE else HttpReply(503, "Down.")

    agent = Agent("clerk", tools=[look])
    async with serve(agent, model=model, clock=clock) as client:
        run = await client.start(agent, "Look")
        await clock.advance(3 * MINUTE + 30 * SECOND)
        assert "the model" in (await run.trajectory()).waits[0].text
        assert (await clock.advance_to_end(run)).output == "Done."


async def test_child_workflows_and_scheduled_runs_keep_the_same_time(clock, ledger):
    began = clock.now()

    @flow
    async def child(ctx: Context, wait: int) -> int:
        await asyncio.sleep(wait * 3600)
        return hours(ctx.now() - began)

    @flow
    async def parent(ctx: Context) -> list[int]:
        unwanted = asyncio.create_task(run_child(child, 100))
        ended = [(await run_child(child, wait)).output for wait in (2, 3)]
        unwanted.cancel()
        await asyncio.wait([unwanted])
        return [*ended, hours(ctx.now() - began)]

    @flow
    async def nightly(ctx: Context) -> None:
        await ctx.sleep(DAY + HOUR)
        await ctx.call(book, entry=f"{ctx.now():%j %H:%M}")

    async with serve(parent, child, nightly, clock=clock) as client:
        assert (await clock.advance_to_end(await client.start(parent))).output == [2, 5, 5]
        midnight = (clock.now() + DAY).replace(hour=0, minute=0, second=0)
        await clock.advance(midnight - clock.now())
        id = uuid.uuid4().hex
        await client.schedule(nightly, id=id, cron="0 6 * * *", overlap="buffer_one")
        await clock.advance(2 * DAY)
        await client.unschedule(id)
        await clock.advance(2 * DAY)
    assert ledger.entries == [f"{midnight + DAY:%j} 07:00", f"{midnight + 2 * DAY:%j} 08:00"]


async def test_time_can_pass_during_a_call_that_hangs(clock):
    begun = asyncio.Event()

    @tool(effect="read")
    async def hang() -> None:
        begun.set()
        await asyncio.Event().wait()

    @flow
    async def impatient(ctx: Context) -> str:
        try:
            async with asyncio.timeout(120):
                await ctx.call(hang)
        except TimeoutError:
            return "gave up"

    async with serve(impatient, clock=clock) as client:
        run = await client.start(impatient)
        await begun.wait()
        await clock.advance(HOUR, wait_for_calls=False)
        assert (await run.result()).output == "gave up"


async def test_a_clock_says_why_it_cannot_go_on(clock, monkeypatch):
    monkeypatch.setattr("surefoot.testing.clock.clock._MOST_STEPS", 3)

    @flow
    async def endless(ctx: Context) -> None:
        await ctx.wait_for("go")
        while True:
            await ctx.sleep(HOUR)

    with pytest.raises(UsageError, match="inside `async with serve"):
        await clock.advance(DAY)
    async with serve(endless, clock=clock) as client:
        for bad in (3, -DAY, None):
            with pytest.raises(UsageError, match="positive timedelta"):
                await clock.advance(bad)
        with pytest.raises(UsageError, match="in use"):
            await serve(endless, clock=clock).__aenter__()
        run = await client.start(endless)
        with pytest.raises(UsageError, match="with no timeout, for the event 'go'"):
            await clock.advance_to_end(run)
        await run.notify("go")
        with pytest.raises(UsageError, match="stopped after 3 timers"):
            await clock.advance_to_end(run)


async def test_a_stalled_run_stops_the_clock(clock):
    changed = iter([False])

    @flow
    async def fickle(ctx: Context) -> None:
        if not next(changed, True):
            await ctx.call(book, entry="once")
        await ctx.sleep(HOUR)

    async with serve(fickle, clock=clock, max_cached_workflows=0) as client:
        run = await client.start(fickle)
        with pytest.raises(UsageError, match=f"while run {run.id} is stalled"):
            await clock.advance(DAY)
