import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from surefoot import (
    Agent,
    Context,
    GaveUp,
    Limits,
    RunNotFound,
    TryLater,
    Unavailable,
    UsageError,
    flow,
    tool,
)
from surefoot.records import notifications
from surefoot.testing import call, replay, serve
from tests.apps.settlement import Settlement, book, settle
from tests.support import APPS, approve_all, deploys, failed_tasks, fleet, history, request, until

MOMENT = timedelta(milliseconds=100)
LONG = 600


@pytest.fixture(autouse=True)
def shared_ledger(ledger, monkeypatch):
    monkeypatch.setenv("LEDGER", str(ledger.path))


async def waits(run, count=1):
    async def enough():
        trajectory = await run.trajectory()
        assert not trajectory.finished_at, trajectory.report
        return len(trajectory.waits) >= count and trajectory.waits

    return await until(enough)


async def noted(run, type):
    return [note for note in (await run.trajectory()).notes if note.type == type]


async def output(run):
    return (await run.result()).output


async def test_a_wait_says_what_it_waits_for_and_passes_over_what_does_not_fit(ledger):
    async with serve(settle) as client:
        run = await client.start(settle, LONG)
        (wait,) = await waits(run)
        assert (wait.kind, wait.text, wait.step) == ("event", "the event 'settled'", 2)
        assert abs(wait.until - wait.since - timedelta(seconds=LONG)) < timedelta(seconds=5)
        handle = client.temporal.get_workflow_handle(run.id)
        assert "the event 'settled', until" in str(
            await handle.query("__temporal_workflow_metadata")
        ).replace("\\", "")
        for bad in ("text", {"name": "settled", "payload": 1}, {"name": "settled", "id": 7}):
            await handle.signal("notify", bad)
        await run.notify("settled", {"reference": "A1"}, id="e1")

        async def all_ignored():
            return len(ignored := await noted(run, "event_ignored")) == 4 and ignored

        assert "ref: Field required" in (await until(all_ignored))[-1].reason
        await client.notify(run.id, "settled", Settlement(ref="A1"), id="e1")
        assert await output(run) == "A1"
        await run.notify("settled", {"ref": "A1"}, id="e1")
        with pytest.raises(UsageError, match="has ended"):
            await run.notify("settled", {"ref": "A2"}, id="e2")
        with pytest.raises(RunNotFound):
            await client.notify("nobody", "settled")
        assert not await failed_tasks(client, run)
    assert ledger.entries == ["paid", "A1"]


async def test_after_a_crash_an_event_counts_if_temporal_had_it_before_the_timeout(
    tmp_path, ledger
):
    async with fleet(APPS / "settlement.py", tmp_path) as workers:
        await workers.start()
        early, late = [await workers.client.start("settle", 2.5) for _ in range(2)]
        ends = [(await waits(run))[0].until for run in (early, late)]
        await workers.kill()
        await early.notify("settled", "no settlement")
        await early.notify("settled", {"ref": "early"})
        await until(lambda: datetime.now(UTC) > max(ends))
        await late.notify("settled", {"ref": "late"})
        await workers.start()
        assert await output(early) == "early"
        assert "TimeoutError: The event 'settled' did not come by" in (await late.result()).report
        assert await output(await late.fork()) == "late"
    assert ledger.entries == ["paid", "paid", "early", "late"]


async def test_a_deploy_changes_the_output_of_an_open_wait_but_not_its_timeout():
    def version(output, timeout):
        @flow
        async def listen(ctx: Context) -> object:
            return await ctx.wait_for("count", output=output, timeout=timeout)

        return listen

    async with deploys() as deploy:
        async with deploy(version(str, None)) as client:
            run = await client.start("listen")
            await waits(run)
        await run.notify("count", "seven")
        await run.notify("count", 7)
        async with deploy(version(int, timedelta(microseconds=1))):
            assert await output(run) == 7


async def test_events_and_their_ids_survive_continue_as_new(ledger, monkeypatch):
    monkeypatch.setattr("surefoot.workflows.runtime.checkpoints._LONG_EVENTS", 1)

    @flow
    async def batch(ctx: Context) -> None:
        done = ctx.restore(int) or 0
        while done < 4:
            await ctx.call(book, entry=await ctx.wait_for("line", output=str))
            await ctx.checkpoint(done := done + 1)

    async with serve(batch) as client:
        run = await client.start(batch)
        await run.notify("other", id="d")
        for id in "abac":
            await run.notify("line", id, id=id)
        await ledger.has("c")
        for id in "abcd":
            await run.notify("line", id, id=id)
        await run.result()
        started = (await history(client, run)).events[0]
        assert started.workflow_execution_started_event_attributes.continued_execution_run_id
        assert len(await noted(run, "event_ignored")) == 4
        await replay(batch, await run.trajectory())
    assert ledger.entries == list("abcd")


async def test_each_event_goes_to_one_wait_oldest_first():
    @flow
    async def three(ctx: Context) -> list[object]:
        timeouts = (None, MOMENT, None)
        all = (ctx.wait_for("n", timeout=timeout) for timeout in timeouts)
        found = await asyncio.gather(*all, return_exceptions=True)
        return [None if isinstance(each, TimeoutError) else each for each in found]

    async with serve(three) as client:
        run = await client.start(three)
        await until(lambda: noted(run, "wait_for_finished"))
        await run.notify("n", 1)
        await run.notify("n", 2)
        assert await output(run) == [1, None, 2]


async def test_a_cancel_or_a_deadline_ends_the_wait_and_a_follower_gets_no_events(ledger):
    async with serve(settle) as client:
        timed = await client.start(settle, LONG, limits=Limits(deadline=timedelta(seconds=1)))
        run = await client.start(settle, LONG)
        await waits(run)
        await run.notify("returned", id="e1")
        await run.cancel()
        result = await run.result()
        assert result.status == "cancelled"
        assert "step 2, waiting for the event 'settled'" in result.report
        assert [each.status for each in await noted(run, "wait_for_finished")] == ["cancelled"]
        follower = await client.start(settle, LONG, follows=run.id)
        await follower.notify("settled", {"ref": "A1"}, id="e1")
        assert await output(follower) == "A1"
        assert [each.name for each in await noted(follower, "event_received")] == ["settled"]
        assert (await timed.result()).stop_reason == "deadline"
    assert sorted(ledger.entries) == ["A1", "paid", "paid", "paid"]


async def test_a_sub_agent_waits_after_an_edited_payment(ledger):
    @tool(effect="irreversible")
    def pay(cents: int) -> int:
        ledger.add(cents)
        return cents

    @flow(tools=[pay])
    async def pay_out(ctx: Context, cents: int) -> str:
        return await ctx.wait_for(f"settled-{await ctx.call(pay, cents=cents)}", output=str)

    clerk = Agent("clerk", tools=[pay_out])
    boss = Agent("boss", tools=[clerk])
    script = [call("clerk", task="Pay"), call("pay_out", cents=9), "Paid.", "Done."]
    async with serve(boss, model=script) as client:
        run = await client.start(boss, "Go")
        await run.notify("settled-5", "A1")
        await run.approve((await request(run)).id, by="ana", args={"cents": 5})
        assert await output(run) == "Done."
        (finished,) = await noted(run, "wait_for_finished")
        assert finished.path == ("clerk", "pay_out")
        assert await output(await run.fork()) == "Done."
    assert ledger.entries == [5]


@flow
async def stages(ctx: Context) -> None:
    await ctx.call(book, entry=await ctx.wait_for("line", output=str))
    try:
        await ctx.call(book, entry=await ctx.wait_for("extra", timeout=MOMENT))
    except TimeoutError:
        await ctx.call(book, entry="no extra")
    for _ in range(3):
        await ctx.call(book, entry=await ctx.wait_for("line", output=str))


async def test_a_fork_gets_what_its_steps_consumed_and_what_was_left(ledger):
    async with serve(stages) as client:
        run = await client.start(stages)
        await run.notify("line", "a", id="a")
        await ledger.has("no extra")
        await run.notify("extra", "too late")
        await run.notify("line", "b", id="b")
        await ledger.has("b")
        await run.cancel()
        await run.result()

        fork = await run.fork()
        for id in "abcd":
            await fork.notify("line", id, id=id)
        await fork.result()
        assert ledger.entries == ["a", "no extra", "b", "c", "d"]
        assert [e.reused for e in await noted(fork, "wait_for_finished")] == [1, 3, 5, None, None]
        await replay(stages, await fork.trajectory())

        again = await fork.fork(at=3)
        assert (await request(again)).args == {"entry": "too late"}
        assert [e.data for e in await noted(again, "event_received")] == ["too late", "a"]
        await again.cancel()


async def test_a_race_between_events_ends_the_same_way_in_a_fork_and_a_replay(ledger):
    @flow
    async def race(ctx: Context) -> None:
        racing = {asyncio.create_task(ctx.wait_for(name)): name for name in ("returned", "settled")}
        await asyncio.wait(racing, return_when=asyncio.FIRST_COMPLETED)
        won = [name for task, name in racing.items() if not task.cancel()]
        await ctx.call(book, entry=won[0])
        await ctx.wait_for("close")
        raise GaveUp(won[0])

    async with serve(race) as client:
        run = await client.start(race)
        await run.notify("settled")
        await ledger.has("settled")
        await run.notify("returned")
        await run.notify("close")
        await run.result()
        fork = await run.fork()
        await fork.result()
        assert (await fork.trajectory()).why == "settled"
        await replay(race, await run.trajectory())
    assert ledger.entries == ["settled"]


async def test_a_replay_names_a_wait_that_has_changed():
    def version(*names, output=int):
        @flow
        async def listen(ctx: Context) -> None:
            for name in names:
                await ctx.wait_for(name, output=output)

        return listen

    async with serve(version("a")) as client:
        run = await client.start("listen")
        await run.notify("a", 1)
        await run.result()
        recorded = await run.trajectory()
    for changed, said in [
        (version("a", "b"), "step 2: the run waits for the event 'b'"),
        (version("a", output=str), "no recorded one fits"),
        (version(), "no longer waits for the event 'a'"),
    ]:
        with pytest.raises(AssertionError, match=said):
            await replay(changed, recorded)


async def test_past_its_limits_a_run_refuses_events_and_senders_are_told(monkeypatch):
    monkeypatch.setattr(notifications, "MAX_BUFFERED_EVENTS", 2)
    monkeypatch.setattr(notifications, "MAX_EVENT_IDS", 3)

    @flow
    async def slow(ctx: Context) -> list[object]:
        return [await ctx.wait_for(name) for name in ("go", "n", "n", "n")]

    async with serve(slow) as client:
        run = await client.start(slow)
        await waits(run)
        handle = client.temporal.get_workflow_handle(run.id)
        for n in "123":
            await handle.signal("notify", {"name": "n", "data": n, "id": n})
        (ignored,) = await until(lambda: noted(run, "event_ignored"))
        assert ignored.id == "3" and "full" in ignored.reason
        with pytest.raises(Unavailable, match="buffer of events is full"):
            await run.notify("n", "3", id="3")
        await run.notify("n", "2", id="2")
        await run.notify("go", "go", id="go")

        async def at_the_last():
            return (await waits(run))[0].step == 4

        await until(at_the_last)
        with pytest.raises(Unavailable, match="remembers 3 event ids"):
            await run.notify("n", "3", id="3")
        await run.notify("n", "4")
        assert await output(run) == ["go", "1", "2", "4"]


async def test_bad_input_is_refused_with_the_fix():
    @flow
    async def careless(ctx: Context, name: str) -> None:
        await ctx.wait_for(name, timeout=30 if name else None)

    async with serve(careless) as client:
        for name, said in [("", "name is a string of 1 to 200"), ("a", "positive timedelta")]:
            run = await client.start(careless, name)
            assert said in (await run.result()).report
        for said, data, id in [
            ("Send a reference", "x" * 64_000, None),
            ("no JSON form", object(), None),
            ("id is a string", None, 881),
        ]:
            with pytest.raises(UsageError, match=said):
                await run.notify("settled", data, id=id)


def test_a_context_that_was_written_without_wait_for_can_be_instantiated():
    assert "wait_for" not in Context.__abstractmethods__


async def test_an_event_for_a_run_that_was_retried_goes_to_the_retry(ledger):
    @tool(effect="write", retry_for=timedelta())
    def pay() -> None:
        ledger.add("tried")
        if len(ledger.entries) == 1:
            raise TryLater("Down.")

    @flow
    async def job(ctx: Context) -> list[int]:
        first = await ctx.wait_for("settled", output=int)
        await ctx.call(pay)
        return [first, await ctx.wait_for("settled", output=int)]

    async with serve(job) as client:
        await (run := await client.start(job)).notify("settled", 1, id="a")
        assert (await run.result()).stop_reason == "tool_error"
        again = await run.retry()
        for data, id in (1, "a"), (2, "b"):
            await client.notify(run.id, "settled", data, id=id)
        assert (await again.result()).output == [1, 2]


async def test_a_retry_that_waits_again_after_an_undo_takes_the_same_event_again():
    @tool(effect="write", undo=lambda: None)
    def hold() -> None: ...

    @flow
    async def job(ctx: Context) -> int:
        async with ctx.undoing():
            await ctx.call(hold)
            settled = await ctx.wait_for("settled", output=int)
            if "fork" not in ctx.run_id:
                raise GaveUp("No.")
        return settled

    async with serve(job) as client:
        await (run := await client.start(job)).notify("settled", 1, id="a")
        await run.result()
        await request(again := await run.retry())
        await client.notify(run.id, "settled", 1, id="a")
        assert (await approve_all(again)).output == 1
