"""What each effect does about failures, calls in doubt, undo and cancel."""

import asyncio
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, Interceptor

from surefoot import (
    Agent,
    Approval,
    Context,
    InDoubt,
    Limits,
    ToolContext,
    ToolError,
    flow,
    tool,
)
from surefoot.testing import Streamed, call, serve
from tests.support import approve_all, failed_tasks, history, request, until

UNASKED = Approval(when=lambda: False)


def calling(the_tool):
    @flow(tools=[the_tool])
    async def job(ctx: Context) -> str:
        try:
            return str(await ctx.call(the_tool))
        except (ToolError, InDoubt) as error:
            return f"{type(error).__name__}: {error}"

    return job


@pytest.mark.parametrize(
    ("effect", "attempts", "raised"),
    [("read", 3, "ToolError"), ("idempotent", 3, "InDoubt"), ("write", 1, "InDoubt")],
)
async def test_only_what_is_safe_is_repeated(ledger, effect, attempts, raised):
    @tool(effect=effect, **({} if effect == "write" else {"retries": 2}))
    def flaky(ctx: ToolContext) -> str:
        ledger.add(ctx.attempt, ctx.idempotency_key)
        raise ConnectionError("reset by peer")

    async with serve(job := calling(flaky)) as client:
        run = await client.start(job)
        output = (await run.result()).output
        (step,) = (await run.trajectory()).tool_calls
    assert output.startswith(raised) and "ConnectionError: reset by peer" in output
    assert [attempt for attempt, _ in ledger.entries] == list(range(1, attempts + 1))
    assert len({key for _, key in ledger.entries}) == 1
    assert step.attempts == attempts


async def test_keys_differ_between_calls_and_runs(ledger):
    @tool(effect="idempotent")
    def put(ctx: ToolContext) -> None:
        ledger.add(ctx.idempotency_key)

    @flow
    async def twice(ctx: Context) -> None:
        await asyncio.gather(ctx.call(put), ctx.call(put))

    async with serve(twice) as client:
        for _ in range(2):
            await (await client.start(twice)).result()
    assert len(set(ledger.entries)) == 4


async def test_a_tool_error_means_that_nothing_happened(ledger):
    @tool(effect="irreversible", approval=UNASKED)
    def pay() -> str:
        ledger.add("tried")
        raise ToolError("The card was declined.")

    async with serve(job := calling(pay)) as client:
        result = await (await client.start(job)).result()
    assert (result.output, result.writes) == ("ToolError: The card was declined.", ())
    assert ledger.entries == ["tried"]


async def test_a_write_that_timed_out_needs_approval_to_be_made_again(ledger):
    @tool(effect="write", timeout=timedelta(seconds=1))
    async def pay(cents: int) -> str:
        ledger.add(cents)
        await asyncio.sleep(60)
        return "paid"

    agent = Agent("a", tools=[pay])

    def model(messages):
        return call("pay", cents=5) if messages[-1].role == "user" else messages[-1].content

    async with serve(agent, model=model) as client:
        first = await client.start(agent, "pay")
        result = await first.result()
        assert "unknown" in result.output and result.writes[0].state == "unknown"
        held = await request(await client.start(agent, "try again", follows=first.id))
    assert first.id in held.details and "unknown outcome" in held.details
    assert ledger.entries == [5]


@pytest.mark.parametrize("happened", [True, False])
async def test_a_person_settles_an_irreversible_call_in_doubt(ledger, happened):
    @tool(effect="irreversible", approval=UNASKED, timeout=timedelta(seconds=1))
    def pay() -> int:
        ledger.add("began")
        raise ConnectionError

    @flow
    async def job(ctx: Context) -> int:
        try:
            return await ctx.call(pay)
        except ToolError:
            return await ctx.call(pay)

    async with serve(job) as client:
        run = await client.start(job)
        doubt = await request(run)
        assert (doubt.kind, doubt.tool) == ("in_doubt", "pay")
        await until(lambda: happened or datetime.now(UTC) > doubt.may_land_until)
        await run.resolve(doubt.id, by="ana", happened=happened, result=7 if happened else None)
        if happened:
            result = await run.result()
            assert (result.output, result.writes[0].state) == (7, "stands")
        else:
            assert (await request(run)).kind == "approval"
    assert ledger.entries == ["began"]


@pytest.mark.parametrize(
    ("lands", "expected"), [("at once", "receipt"), ("late", "receipt"), ("never", "ToolError")]
)
async def test_reconcile_says_no_only_once_the_timeout_has_passed(ledger, lands, expected):
    def find(ctx: ToolContext):
        found = ctx.idempotency_key in ledger.entries
        if lands == "late":
            ledger.add(ctx.idempotency_key)
        return "receipt" if found else None

    @tool(effect="irreversible", approval=UNASKED, reconcile=find, timeout=timedelta(seconds=2))
    def pay(ctx: ToolContext) -> str:
        ledger.add("began")
        if lands == "at once":
            ledger.add(ctx.idempotency_key)
        raise ConnectionError

    async with serve(job := calling(pay)) as client:
        assert (await (await client.start(job)).result()).output.startswith(expected)
    assert ledger.entries.count("began") == 1


async def test_a_call_that_no_worker_took_is_not_in_doubt():
    @tool(
        effect="irreversible", approval=UNASKED, task_queue="nobody", timeout=timedelta(seconds=1)
    )
    def pay() -> str:
        return "paid"

    async with serve(job := calling(pay)) as client:
        result = await (await client.start(job)).result()
    assert result.output.startswith(
        "ToolError: No worker took the call from the task queue 'nobody'"
    )
    assert result.writes == ()


async def test_no_result_turns_a_write_that_happened_into_a_failure():
    @tool(effect="write")
    def odd():
        return {"bytes": b"\xff", "lock": threading.Lock(), "nan": float("nan")}

    async with serve(job := calling(odd)) as client:
        result = await (await client.start(job)).result()
    assert "lock" in result.output and result.writes[0].state == "stands"


def booking(ledger, *, gate=None):
    async def cancel(what, result):
        if gate and what == "hotel":
            ledger.add("undoing")
            await gate.wait()
        if what == "stuck":
            raise ToolError("It cannot be cancelled.")
        ledger.add("undo", result)

    @tool(effect="write", undo=cancel)
    async def book(what: str) -> str:
        if what == "slow":
            ledger.add("slow began")
            await asyncio.sleep(2.5)
        if what == "full":
            await ledger.has("slow began")
            raise ToolError("Fully booked.")
        ledger.add("book", what)
        return what.upper()

    return book


async def test_undoing_takes_back_its_block_newest_first_and_reports_failures(ledger):
    book = booking(ledger)

    @flow
    async def trip(ctx: Context) -> None:
        await ctx.call(book, what="before")
        async with ctx.undoing():
            async with ctx.undoing():
                await ctx.call(book, what="flight")
            await ctx.call(book, what="stuck")
            await asyncio.gather(ctx.call(book, what="slow"), ctx.call(book, what="full"))

    async with serve(trip) as client:
        result = await (await client.start(trip)).result()
    assert ledger.entries[-2:] == [("undo", "SLOW"), ("undo", "FLIGHT")]
    states = {write.args["what"]: write.state for write in result.writes}
    assert states == {
        "before": "stands",
        "flight": "undone",
        "stuck": "undo_failed",
        "slow": "undone",
    }
    assert result.status == "failed"
    for expected in (
        "Fully booked.",
        "Undo failed",
        "It cannot be cancelled.",
        "Effects that stand",
    ):
        assert expected in result.report


@pytest.mark.parametrize("undo_on_stop", [True, False])
async def test_nothing_is_undone_unasked(ledger, undo_on_stop):
    agent = Agent(
        "a", tools=[booking(ledger)], undo_on_stop=undo_on_stop, limits=Limits(max_turns=1)
    )
    async with serve(agent, model=[call("book", what="car")]) as client:
        assert (await (await client.start(agent, "go")).result()).stop_reason == "max_turns"
    assert (("undo", "CAR") in ledger.entries) == undo_on_stop


async def test_a_second_cancel_does_not_cut_an_undo_short(ledger):
    book = booking(ledger, gate=(gate := asyncio.Event()))

    @flow
    async def trip(ctx: Context) -> None:
        async with ctx.undoing():
            await ctx.call(book, what="flight")
            await ctx.call(book, what="hotel")
            await ctx.request("Go on?")

    async with serve(trip) as client:
        run = await client.start(trip)
        await request(run)
        await run.cancel()
        await ledger.has("undoing")
        await run.cancel()
        gate.set()
        assert (await run.result()).status == "cancelled"
        assert [step.undone for step in (await run.trajectory()).tool_calls] == [True, True]
    assert ledger.entries[-2:] == [("undo", "HOTEL"), ("undo", "FLIGHT")]


async def test_cancel_interrupts_a_read_lets_a_write_finish_and_closes_the_transcript(ledger):
    @tool(effect="read")
    async def stare() -> None:
        ledger.add("staring")
        try:
            await asyncio.sleep(600)
        finally:
            ledger.add("interrupted")

    @tool(effect="irreversible")
    def pay() -> None:
        ledger.add("paid")

    agent = Agent("a", tools=[stare, booking(ledger), pay])
    script = [[call("stare"), call("book", what="slow"), call("pay")]]
    async with serve(agent, model=script) as client:
        run = await client.start(agent, "go")
        await asyncio.gather(ledger.has("staring"), ledger.has("slow began"), request(run))
        await run.cancel()
        result = await run.result()
        await ledger.has("interrupted")
        results = [message.content for message in (await run.messages())[2:]]
        assert not await failed_tasks(client, run)
    assert (result.status, [write.state for write in result.writes]) == ("cancelled", ["stands"])
    assert results == [
        "The run ended during this call.",
        "SLOW",
        "The run ended before this call was made.",
    ]
    assert "paid" not in ledger.entries and "waiting for approval" in result.report


async def test_live_text_and_progress_arrive_and_cancel_interrupts_a_model_call():
    seen = asyncio.Event()

    @tool(effect="read")
    async def crawl(ctx: ToolContext) -> str:
        ctx.progress("3 of 9")
        await seen.wait()
        return "ok"

    agent, words = Agent("a", tools=[crawl]), " ".join(f"w{n}" for n in range(6000))
    script = [call("crawl"), Streamed(words, pause=timedelta(seconds=0.1))]
    heard = ""
    async with serve(agent, model=script) as client:
        run = await client.start(agent, "go")
        async for event in run.events():
            if event.type == "progress":
                assert (event.tool, event.text) == ("crawl", "3 of 9")
                seen.set()
            elif event.type == "text_delta":
                assert event.offset == len(heard)
                heard += event.text
                if "w5" in heard:
                    await run.cancel()
        result = await run.result()
        stored = {event.type async for event in run.events(live=False)}
    assert words.startswith(heard) and not stored & {"text_delta", "progress"}
    assert result.status == "cancelled" and result.usage.estimated


async def test_a_terminated_run_still_has_a_report(ledger):
    book = booking(ledger)

    @flow
    async def trip(ctx: Context) -> None:
        await ctx.call(book, what="car")
        await ctx.request("Go on?")

    async with serve(trip) as client:
        run = await client.start(trip)
        await request(run)
        await client.temporal.get_workflow_handle(run.id).terminate()
        result = await run.result()
        (listed,) = await until(lambda: client.runs(state="failed"))
    assert (result.stop_reason, listed.stop_reason) == ("terminated", "terminated")
    assert 'book(what="car")' in result.report


async def test_stand_ins_keep_the_policy_and_never_reach_the_real_tool(ledger):
    @tool(effect="irreversible", undo=lambda: ledger.add("real undo"))
    def pay(cents: int) -> str:
        ledger.add("real")
        return "paid"

    agent = Agent("a", tools=[pay], undo_on_stop=True, limits=Limits(max_turns=1))
    stand_ins = {"pay": lambda cents: ledger.add("fake", cents)}
    async with serve(agent, model=[call("pay", cents=5)], tools=stand_ins) as client:
        result = await approve_all(await client.start(agent, "go"))
    assert (ledger.entries, result.writes[0].approved_by) == ([("fake", 5)], ("ana",))


async def test_a_block_is_undone_though_its_task_never_hears_that_the_run_ended(ledger):
    book = booking(ledger)

    @flow
    async def trip(ctx: Context) -> None:
        booked = asyncio.Event()

        async def hold():
            async with ctx.undoing():
                await ctx.call(book, what="car")
                booked.set()
                await asyncio.sleep(600)

        async def fail():
            await booked.wait()
            raise RuntimeError

        await asyncio.gather(hold(), fail())

    async with serve(trip, max_cached_workflows=0) as client:
        result = await (await client.start(trip)).result()
    assert ledger.entries == [("book", "car"), ("undo", "CAR")]
    assert [write.state for write in result.writes] == ["undone"]


async def test_a_reconcile_that_says_false_has_not_found_the_call():
    @tool(effect="write", reconcile=lambda: False, timeout=timedelta(seconds=1))
    def pay() -> None:
        raise ConnectionError

    async with serve(job := calling(pay)) as client:
        result = await (await client.start(job)).result()
    assert [write.state for write in result.writes] == ["not_happened"]


async def test_a_write_whose_result_is_lost_to_a_cancel_is_still_reported(ledger):
    class Lingering(ActivityInboundInterceptor):
        """As a slow codec or payload store would be."""

        async def execute_activity(self, input):
            result = await super().execute_activity(input)
            while not activity.info().is_local:
                activity.heartbeat()
                await asyncio.sleep(0.05)
            return result

    class Slow(Interceptor):
        def intercept_activity(self, next):
            return Lingering(next)

    @tool(effect="write")
    def pay() -> None:
        ledger.add("paid")

    async with serve(job := calling(pay), interceptors=[Slow()]) as client:
        run = await client.start(job)
        await ledger.has("paid")
        await run.cancel()
        result = await run.result()
    assert (result.status, [write.state for write in result.writes]) == ("cancelled", ["unknown"])


async def test_a_read_that_ends_after_it_was_given_up_ends_once():
    began, given_up = asyncio.Event(), asyncio.Event()

    @tool(effect="read")
    async def late() -> None:
        began.set()
        with suppress(asyncio.CancelledError):
            await given_up.wait()

    @tool(effect="read")
    async def until_begun() -> None:
        await began.wait()

    @flow
    async def impatient(ctx: Context) -> None:
        waiting = asyncio.create_task(ctx.call(late))
        await ctx.call(until_begun)
        waiting.cancel()
        await ctx.request("Go on?")

    async def answered_both():
        events = (await history(client, run)).events
        return sum(e.HasField("activity_task_completed_event_attributes") for e in events) == 2

    async with serve(impatient) as client:
        run = await client.start(impatient)
        await request(run)
        given_up.set()
        await until(answered_both)
        await approve_all(run)
        ends = [(e.tool, e.status) async for e in run.events() if e.type == "tool_finished"]
    assert ends == [("until_begun", "ok"), ("late", "cancelled")]


async def test_a_flow_cannot_call_a_write_as_a_plain_function(ledger):
    @tool(effect="irreversible")
    def pay(invoice: str) -> None:
        ledger.add(invoice)

    @tool(effect="write")
    def pay_both() -> None:
        pay("from a tool")

    @flow
    async def job(ctx: Context) -> None:
        await ctx.call(pay_both)
        pay("from a flow")

    async with serve(job) as client:
        result = await (await client.start(job)).result()
    assert result.status == "failed" and "await ctx.call(pay, ...)" in result.report
    assert ledger.entries == ["from a tool"]


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_write_that_yields_and_then_refuses_is_in_doubt(ledger, is_async):
    def send(to: list[str]):
        for address in to:
            if address == "bad":
                raise ToolError("No such address.")
            ledger.add(address)
            yield address

    async def send_async(to: list[str]):
        for address in send(to):
            yield address

    mail = tool(effect="write")(send_async if is_async else send)

    @flow
    async def job(ctx: Context) -> None:
        with suppress(ToolError):
            await ctx.call(mail, to=["bad"])
        await ctx.call(mail, to=["a", "bad"])

    async with serve(job) as client:
        result = await (await client.start(job)).result()
    assert (result.stop_reason, [write.state for write in result.writes]) == (
        "in_doubt",
        ["unknown"],
    )
    assert ledger.entries == ["a"]
