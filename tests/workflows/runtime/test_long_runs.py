"""Linear histories, large payloads, and runs that continue as new."""

import asyncio
import re
from contextlib import suppress

import pytest
from temporalio.worker import Replayer

from surefoot import Agent, Context, Hooks, Limits, Model, NextTurn, UsageError, flow, tool
from surefoot.activities.llm import activity as llm_activity
from surefoot.definitions.app import App
from surefoot.testing import call, serve
from surefoot.workflows.run import workflow_for
from surefoot.workflows.runtime import checkpoints, lifecycle, scheduler
from tests.support import approve_all, failed_tasks, history, request

pytestmark = pytest.mark.slow

ROOMY = Limits(max_turns=500, max_tokens=10**9)
UNCOMPACTED = Model("m", compact_at=10**8)


@tool(effect="read")
def page(n: int) -> str:
    return f"<page {n}>" + "x" * 2000


def pager(last):
    def model(messages):
        seen = sum(message.role == "tool" for message in messages)
        return call("page", n=seen) if seen < last else f"read {seen} in {len(messages)} messages"

    return model


@pytest.fixture
def short_histories(monkeypatch):
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 40)


@pytest.fixture
def other_workers(monkeypatch):
    """Every model call finds that its run's worker is another one."""
    monkeypatch.setattr(llm_activity, "shared", lambda key: None)


async def executions(client, run):
    started = (await history(client, run)).events[0].workflow_execution_started_event_attributes
    return 2 if started.continued_execution_run_id else 1


async def test_each_message_is_in_the_history_once(other_workers):
    agent = Agent("a", model=UNCOMPACTED, tools=[page], limits=ROOMY)
    async with serve(agent, model=pager(20)) as client:
        run = await client.start(agent, "<opening>" + "y" * 50_000)
        assert (await run.result()).output == "read 20 in 41 messages"
        stored = b"".join(e.SerializeToString() for e in (await history(client, run)).events[1:])
        assert (await run.messages())[-2].content == page(19)
    assert stored.count(b"y" * 50_000) == 0
    assert [stored.count(f"<page {n}>".encode()) for n in range(20)] == [1] * 20


@pytest.mark.timeout(300)
async def test_an_800_kb_opening_and_100_turns():
    agent = Agent("a", model=UNCOMPACTED, tools=[page], limits=ROOMY)
    async with serve(agent, model=pager(100)) as client:
        run = await client.start(agent, "y" * 800_000)
        assert (await run.result()).output == "read 100 in 201 messages"
        assert sum(event.ByteSize() for event in (await history(client, run)).events) < 600_000


async def test_a_3_mb_result_is_cut_paged_and_kept_whole(ledger):
    text = "head" + "字" * 500_000 + "needle" + "字" * 500_000 + "tail"

    @tool(effect="write")
    def dump() -> str:
        ledger.add("ran")
        return text

    def model(messages):
        last = messages[-1].content
        if len(messages) == 1:
            return call("dump")
        if len(messages) == 3:
            assert last.startswith("head") and last.endswith("tail") and len(last) < 31_000
            id = re.search(r'result_id="(\w+)"', last)[1]
            return call("surefoot_read_result", result_id=id, offset=500_004)
        return last.splitlines()[1][:6]

    async with serve(agent := Agent("a", tools=[dump]), model=model) as client:
        run = await client.start(agent, "go")
        assert (await run.result()).output == "needle"
        assert (await run.trajectory()).tool_calls[0].result == text
    assert ledger.entries == ["ran"]


@pytest.mark.parametrize("local", [False, True])
async def test_megabytes_sent_at_once_do_not_end_the_run(local, monkeypatch):
    @tool(effect="read", local=local)
    def echo(text: str) -> str:
        return text[:1] * 60_000

    @flow
    async def flood(ctx: Context) -> int:
        size = 60_000 if local else 120_000
        texts = (f"{n % 10}" * size for n in range(45))
        return sum(map(len, await asyncio.gather(*(ctx.call(echo, text=t) for t in texts))))

    async with serve(flood) as client:
        run = await client.start(flood)
        assert (await run.result()).output == 45 * 60_000
        assert not await failed_tasks(client, run)
        # Where the run paused must not depend on sizes, which a deploy may change.
        monkeypatch.setattr(scheduler, "_BYTES_AT_ONCE", 1)
        replayer = Replayer(workflows=[workflow_for(App([flood]))])
        await replayer.replay_workflow(await history(client, run))


async def test_a_task_past_the_limit_is_refused():
    async with serve(agent := Agent("a")) as client:
        with pytest.raises(UsageError, match="the limit is 16,000,000"):
            await client.start(agent, "x" * 16_000_001)


async def test_an_agent_continues_as_new_unnoticed(short_histories, other_workers):
    agent = Agent("a", model=UNCOMPACTED, tools=[page])
    async with serve(agent, model=pager(12)) as client:
        run = await client.start(agent, "go", id=client.task_queue)
        followed = [event async for event in run.events(live=False)]
        result = await run.result()
        trajectory = await run.trajectory()
        assert await executions(client, run) == 2
        assert [event async for event in run.events(live=False)] == followed
        assert trajectory.prompt(trajectory.model_calls[-1]) == (await run.messages())[:-1]
        assert (await client.start(agent, "go", id=run.id)).id == run.id
        capped = await client.start(agent, "go", limits=Limits(max_turns=9))
        assert (await capped.result()).usage.turns == 9
    assert (result.output, result.usage.turns) == ("read 12 in 25 messages", 13)
    assert [step.number for step in trajectory.steps] == list(range(1, 26))
    assert [event.seq for event in followed] == list(range(1, 53))


async def test_undo_the_inbox_and_messages_in_flight_carry_over(ledger, short_histories):
    @tool(effect="write", undo=lambda n: ledger.add("undo", n))
    def book(n: int) -> None:
        ledger.add("book", n)

    @tool(effect="irreversible")
    def pay() -> None: ...

    @flow
    async def batch(ctx: Context) -> None:
        done = ctx.restore(int) or 0
        async with ctx.undoing():
            for n in range(done, 15):
                await ctx.call(book, n=n)
                await ctx.checkpoint(n + 1)
            await ctx.call(pay)
            raise RuntimeError(await ctx.ask("What were you sent?"))

    async with serve(batch, model=lambda m: "".join(each.content for each in m[1:])) as client:
        run = await client.start(batch)
        for letter in "abcdefghij":
            await run.send(letter)
        await request(run)
        assert await executions(client, run) == 2
        assert "abcdefghij" in (await approve_all(run)).report
    assert ledger.entries == [("book", n) for n in range(15)] + [
        ("undo", n) for n in reversed(range(15))
    ]


async def test_a_checkpoint_that_would_repeat_work_is_refused():
    @flow
    async def forgetful(ctx: Context) -> None:
        await ctx.checkpoint(1)

    async with serve(forgetful) as client:
        assert "ctx.restore" in (await (await client.start(forgetful)).result()).report


async def test_a_run_that_cannot_continue_stops_with_room_to_undo(ledger, monkeypatch):
    monkeypatch.setattr(lifecycle, "_MOST_EVENTS", 120)

    @tool(effect="write", undo=lambda: ledger.add("undo"))
    def book(n: int) -> None:
        ledger.add("book")

    @flow
    async def endless(ctx: Context) -> None:
        async with ctx.undoing():
            for n in range(1000):
                await ctx.call(book, n=n)

    async with serve(endless) as client:
        run = await client.start(endless)
        assert (await run.result()).stop_reason == "history_limit"
        assert len((await history(client, run)).events) < 140
    assert ledger.entries.count("undo") == ledger.entries.count("book") > 3


@pytest.mark.parametrize("cancelled", [False, True])
async def test_a_block_carries_over_the_work_before_it(ledger, short_histories, cancelled):
    @tool(effect="write", undo=lambda: ledger.add("undo"))
    def book(n: int) -> None:
        ledger.add("book")

    @flow
    async def batch(ctx: Context) -> None:
        if restarted := ctx.restore(bool):
            await ctx.request("Go on?")
        with suppress(RuntimeError):
            async with ctx.undoing():
                while not restarted:
                    await ctx.call(book, n=0)
                    await ctx.checkpoint(True)
                raise RuntimeError

    async with serve(batch) as client:
        run = await client.start(batch)
        await request(run)
        await (run.cancel() if cancelled else approve_all(run))
        await run.result()
    assert ledger.entries.count("undo") == ledger.entries.count("book") > 0


async def test_a_checkpoint_waits_for_tasks_that_have_not_begun(ledger, short_histories):
    @tool(effect="write")
    def book(n: int) -> None:
        ledger.add(n)

    @flow
    async def batch(ctx: Context) -> None:
        for n in range(ctx.restore(int) or 0, 20):
            task = asyncio.create_task(ctx.call(book, n=n))
            await ctx.checkpoint(n + 1)
            await task

    async with serve(batch) as client:
        run = await client.start(batch)
        await run.result()
        assert await executions(client, run) == 2
    assert ledger.entries == list(range(20))


async def test_a_checkpoint_is_put_off_while_a_task_waits_for_the_flow(ledger, short_histories):
    @tool(effect="write")
    def book(n: int) -> None:
        ledger.add(n)

    @flow
    async def batch(ctx: Context) -> None:
        queue = asyncio.Queue()

        async def drain():
            while (n := await queue.get()) is not None:
                await ctx.call(book, n=n)

        start, draining = ctx.restore(int) or 0, asyncio.create_task(drain())
        for n in range(start, 15):
            await ctx.call(page, n=n)
            queue.put_nowait(n)
            await ctx.checkpoint(n + 1)
        queue.put_nowait(None)
        await draining

    async with serve(batch) as client:
        assert (await (await client.start(batch)).result()).status == "completed"
    assert ledger.entries == list(range(15))


async def test_a_tool_that_a_hook_took_away_stays_away_after_a_checkpoint(monkeypatch):
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 0)
    hooks = Hooks(prepare_next_turn=lambda ctx, transcript: NextTurn(tools=[]))

    def model(messages, body):
        return call("page", n=0) if len(messages) == 1 else f"{len(body.get('tools', ()))} tools"

    async with serve(agent := Agent("a", tools=[page], hooks=hooks), model=model) as client:
        run = await client.start(agent, "go")
        assert (await run.result()).output == "0 tools" and await executions(client, run) == 2
