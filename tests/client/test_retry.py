"""Retries: they carry on, repeat no write unasked, and build on none that was undone."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from surefoot import (
    Agent,
    Client,
    Context,
    Limits,
    Request,
    ToolContext,
    ToolError,
    TryLater,
    UsageError,
    flow,
    tool,
)
from surefoot.client import listing
from surefoot.testing import HttpReply, call, serve
from surefoot.workflows.runtime import checkpoints
from tests.support import (
    APPS,
    Ledger,
    approve_all,
    deploys,
    failed_tasks,
    fleet,
    history,
    request,
    until,
)

effects = Ledger()
down = set()


@pytest.fixture(autouse=True)
def an_outage(ledger, monkeypatch):
    monkeypatch.setenv("LEDGER", str(ledger.path))
    down.clear()
    down.add("ship")


async def unbook(what: str) -> None:
    effects.add(f"unbook {what}")
    while "unbook" in down:
        await asyncio.sleep(0.02)


@tool(effect="write", undo=unbook)
def book(what: str) -> str:
    effects.add(f"book {what}")
    return what


@tool(effect="write")
def ship() -> str:
    if "ship" in down:
        raise ToolError("The warehouse is down.")
    effects.add("ship")
    return "shipped"


@tool(effect="irreversible")
def pay(cents: int) -> int:
    effects.add(f"pay {cents}")
    return cents


@tool(effect="idempotent")
def tell(request: Request) -> None: ...


@flow
async def order(ctx: Context) -> str:
    await ctx.call(book, what="a")
    return await ctx.call(ship)


@flow
async def saga(ctx: Context) -> str:
    async with ctx.undoing():
        await ctx.call(book, what="a")
        return await ctx.call(ship)


async def ended(starting):
    run = await starting
    await run.result()
    return run


async def listed(client, count, **filters):
    async def all_there():
        runs = await client.runs(limit=None, **filters)
        return len(runs) == count and all(run.finished_at for run in runs) and runs

    return await until(all_there, 10)


async def test_a_run_has_one_retry_which_can_itself_be_retried(ledger):
    async with serve(order) as client:
        run = await ended(client.start(order))
        assert (await run.result()).superseded_by is None
        assert f"`surefoot retry {run.id}`" in (await run.result()).report
        elsewhere = Client(client.temporal, "another-queue").get(run.id)
        racing = await asyncio.gather(
            elsewhere.retry(), run.retry(), run.retry(limits=Limits(max_turns=5))
        )
        first = racing[0]
        assert {each.id for each in racing} == {first.id}
        assert (await first.result()).stop_reason == "tool_error"
        down.clear()
        second = await first.retry()
        assert (await second.result()).output == "shipped"
        assert (await second.trajectory()).retry_of == first.id
        assert (await run.retry()).id == first.id
        chain = {run.id: first.id, first.id: second.id, second.id: None}
        assert {id: (await client.get(id).result()).superseded_by for id in chain} == chain
        assert {each.id: each.superseded_by for each in await listed(client, 3)} == chain
        with pytest.raises(UsageError, match="completed, so there is nothing to retry"):
            await second.retry()
        with pytest.raises(UsageError, match="Limits"):
            await run.retry(limits={"max_turns": 5})
    assert ledger.entries == ["book a", "ship"]


async def test_a_fork_is_not_the_retry_and_a_cancelled_run_keeps_its_edit(ledger):
    @flow
    async def twice(ctx: Context) -> list[int]:
        return [await ctx.call(pay, cents=5), await ctx.call(pay, cents=7)]

    async with serve(twice) as client:
        run = await client.start(twice)
        await run.approve((await request(run)).id, by="ana", args={"cents": 4})
        await ledger.has("pay 4")
        await request(run)
        with pytest.raises(UsageError, match="still open, so it cannot be retried"):
            await run.retry()
        await run.cancel()
        await run.result()
        fork = await run.fork()
        with pytest.raises(UsageError, match="-fork-1 is still open"):
            await run.retry()
        await fork.cancel()
        await fork.result()
        assert (await run.result()).superseded_by is None
        retry = await run.retry()
        result = await approve_all(retry, by="bo")
        assert (await run.result()).superseded_by == retry.id == f"{run.id}-fork-2"
    assert [write.approved_by for write in result.writes] == [("ana",), ("bo",)]
    assert (result.output, ledger.entries) == ([4, 7], ["pay 4", "pay 7"])


async def test_a_sub_agent_a_conversation_and_continue_as_new(ledger, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 1)
    inner = Agent("inner", tools=[book])
    outer = Agent("outer", tools=[inner, book])
    replies = [
        *("Hello.", call("inner", task="Book"), call("book", what="a"), "booked"),
        *(call("book", what="b"), HttpReply(status=401), "done"),
    ]
    async with serve(outer, model=replies) as client:
        before = await ended(client.start(outer, "Hi"))
        run = await ended(client.start(outer, "Go", follows=before.id))
        assert (await run.result()).stop_reason == "model_error"
        retry = await run.retry()
        result = await retry.result()
        assert (await retry.messages())[:-1] == await run.messages()
        first = (await history(client, run)).events[0].workflow_execution_started_event_attributes
        assert first.continued_execution_run_id
        assert (await run.result()).superseded_by == retry.id
        assert not await failed_tasks(client, retry)
    assert (result.output, result.usage.turns) == ("done", 1)
    assert ledger.entries == ["book a", "book b"]


@pytest.mark.parametrize("retried", [False, True])
async def test_a_run_that_another_follows_is_refused(retried):
    async with serve(order) as client:
        first = await ended(client.start(order))
        run = await ended(first.retry()) if retried else first
        after = await ended(client.start(order, follows=first.id))
        await listed(client, 2 + retried)
        with pytest.raises(UsageError, match=f"Go on from {after.id}"):
            await run.retry()


async def test_retries_that_bad_deploys_cut_short_lose_nothing(ledger):
    @flow(name="order", on_request=tell)
    async def changed(ctx: Context) -> str:
        return await ctx.call(book, what="A")

    async with deploys() as deploy:
        async with deploy(order) as client:
            run = await ended(client.start(order))
        async with deploy(saga):
            run = await ended(run.retry())
            assert (await run.result()).stop_reason == "refused"
        async with deploy(changed):
            run = await run.retry()
            await run.reject((await request(run)).id, by="ana")
            await run.result()
        down.clear()
        async with deploy(order):
            retry = await run.retry()
            assert (await retry.result()).output == "shipped"
            assert (await run.result()).superseded_by == retry.id
    assert ledger.entries == ["book a", "ship"]


async def test_a_run_that_never_began_keeps_its_conversation():
    tutor = Agent("tutor")
    async with deploys(["Oslo.", "700,000."]) as deploy:
        async with deploy(tutor) as client:
            before = await ended(client.start(tutor, "Capital?", caller={"user": 1}))
        run = await Client(client.temporal, client.task_queue).start(
            tutor, "People?", follows=before.id
        )
        await run._handle.terminate()
        async with deploy(tutor):
            retry = await ended(run.retry())
    said = [message.content for message in await retry.messages()]
    assert said == ["Capital?", "Oslo.", "People?", "700,000."]
    assert (await retry.trajectory()).caller == {"user": 1}


@pytest.mark.parametrize("cut_off", [False, True])
async def test_an_undone_write_is_made_again_only_with_approval(ledger, cut_off):
    down.update(["unbook"] * cut_off)
    async with serve(saga) as client:
        run = await client.start(saga)
        await ledger.has("unbook a")
        if cut_off:
            await run._handle.terminate()
        await run.result()
        down.clear()
        retry = await run.retry()
        assert ("undo failed" if cut_off else "was undone") in (await request(retry)).details
        assert ledger.entries == ["book a", "unbook a"]
        assert (await approve_all(retry)).output == "shipped"
    assert ledger.entries == ["book a", "unbook a", "book a", "ship"]


async def test_a_write_made_after_the_failure_is_shown_before_any_other(ledger):
    @flow
    async def refunding(ctx: Context) -> str:
        try:
            return await ctx.call(ship)
        except ToolError:
            await ctx.call(book, what="refund")
            raise

    async with serve(refunding) as client:
        run = await ended(client.start(refunding))
        for _ in range(2):
            run = await run.retry()
            assert 'book(what="refund")' in (await request(run)).details
            result = await approve_all(run)
            down.clear()
    assert (result.output, ledger.entries) == ("shipped", ["book refund", "ship"])


async def test_a_failure_that_was_handled_is_not_tried_again(ledger):
    @flow
    async def falling_back(ctx: Context) -> int:
        try:
            await ctx.call(ship)
        except ToolError:
            await ctx.call(book, what="courier")
        return await ctx.call(pay, cents=1)

    async with serve(falling_back) as client:
        run = await client.start(falling_back)
        await run.reject((await request(run)).id, by="ana")
        await run.result()
        down.clear()
        assert (await approve_all(await run.retry())).output == 1
    assert ledger.entries == ["book courier", "pay 1"]


@pytest.mark.parametrize("happened", [True, False])
async def test_reconcile_settles_a_write_in_doubt_by_its_first_key(ledger, happened):
    keys = []

    def find(ctx: ToolContext) -> str | None:
        if "bank" in down:
            raise ToolError("The bank is down.")
        return "found" if ctx.idempotency_key in keys else None

    @tool(effect="write", reconcile=find, timeout=timedelta(seconds=0.5))
    def wire(ctx: ToolContext) -> str:
        if happened or "bank" not in down:
            keys.append(ctx.idempotency_key)
            effects.add("wire")
        if "bank" in down:
            raise ConnectionError
        return "wired"

    @flow
    async def wiring(ctx: Context) -> list[str]:
        return [await ctx.call(wire), await ctx.call(ship)]

    down.add("bank")
    async with serve(wiring) as client:
        run = await ended(client.start(wiring))
        assert (await run.result()).stop_reason == "in_doubt"
        # One that is cancelled while it asks hands the doubt on.
        run = await run.retry()
        await request(run)
        await run.cancel()
        await run.result()
        down.remove("bank")
        run = await ended(run.retry())
        down.clear()
        result = await (await run.retry()).result()
    assert result.output == ["found" if happened else "wired", "shipped"]
    assert ledger.entries == ["wire", "ship"]


async def test_after_a_crash_in_a_write_a_person_says_whether_it_happened(tmp_path, ledger):
    async with fleet(APPS / "payout.py", tmp_path) as workers:
        await workers.start()
        run = await workers.client.start("payout", 7)
        await until(lambda: ledger.entries)
        await workers.kill()
        await run._handle.terminate()
        retry = await run.retry()
        await workers.start()
        asked = await request(retry)
        assert (asked.kind, asked.title) == ("in_doubt", "Did pay(payee=7) happen?")
        assert asked.may_land_until > datetime.now(UTC)
        await retry.resolve(asked.id, by="ana", happened=True)
        result = await retry.result()
    assert (result.status, [write.state for write in result.writes]) == ("completed", ["stands"])
    assert [entry[0] for entry in ledger.entries] == ["began"]


async def test_runs_are_filtered_and_paged(monkeypatch):
    monkeypatch.setattr(listing, "_PAGE_SIZE", 2)
    async with serve(order) as client:
        refused = await ended(client.start("nobody"))
        between = datetime.now()
        await asyncio.gather(*(ended(client.start(order)) for _ in range(4)))
        await listed(client, 5, since=timedelta(minutes=1), until=datetime.max)
        await listed(client, 4, since=between, reason=["tool_error", "budget"])
        for filters in ({"until": between}, {"reason": "refused", "since": datetime.min}):
            assert [run.id for run in await client.runs(**filters)] == [refused.id]
        assert not await client.runs(until=timedelta(minutes=1))
        for filters in ({"since": "1h"}, {"reason": 3}, {"since": between, "until": datetime.min}):
            with pytest.raises(UsageError, match=next(iter(filters))):
                await client.runs(**filters)


async def test_calls_that_failed_side_by_side_are_all_tried_again(ledger):
    @tool(effect="write")
    def send(to: str) -> None:
        if down and to != "bo":
            raise ToolError(f"{to} cannot be reached.")
        effects.add(to)

    @tool(effect="read")
    def look() -> None: ...

    @flow
    async def mailing(ctx: Context) -> None:
        calls = (ctx.call(send, to=to) for to in ("ana", "bo", "cy"))
        errors = list(filter(None, await asyncio.gather(*calls, return_exceptions=True)))
        await ctx.call(look)
        if errors:
            raise errors[0]

    async with serve(mailing) as client:
        run = await ended(client.start(mailing))
        down.clear()
        assert (await (await run.retry()).result()).status == "completed"
    assert sorted(ledger.entries) == ["ana", "bo", "cy"]


@pytest.mark.parametrize("how", ["retry", "fork"])
@pytest.mark.parametrize("slow", ["bank", "model"])
async def test_a_step_that_the_flow_gave_up_on_does_not_pay_beside_its_fallback(ledger, how, slow):
    up = []

    @tool(effect="write")
    def bank() -> None:
        if not up:
            raise TryLater("Down.", after=timedelta(minutes=5))
        ledger.add("bank")

    @tool(effect="write")
    def card() -> None:
        ledger.add("card")

    @tool(effect="write")
    def ship() -> None:
        raise ToolError("No.")

    @flow
    async def order(ctx: Context) -> None:
        try:
            async with asyncio.timeout(1):
                if slow == "model":
                    await ctx.ask("Pay?")
                await ctx.call(bank)
        except TimeoutError:
            await ctx.call(card)
        await ctx.call(ship)

    async def model(_):
        await asyncio.sleep(0 if up else 60)
        return "yes"

    async with serve(order, model=model) as client:
        run = await client.start(order)
        assert (await run.result()).stop_reason == "tool_error"
        up.append(True)
        again = await getattr(run, how)()
        await again.result()
        asked = [e.request for e in (await again.trajectory()).decisions]
    assert ledger.entries == ["card"] and asked and all("card()" in each.details for each in asked)
