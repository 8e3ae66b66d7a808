"""`Model(local=True)`."""

import asyncio
import itertools
from datetime import timedelta
from decimal import Decimal

import pytest

from surefoot import Agent, Context, Guardrails, Limits, Model, ModelStep, Price, Quota, flow, tool
from surefoot.testing import Clock, HttpReply, ScriptedEndpoint, Streamed, call, replay, serve
from tests.replay.scenarios import SHORT
from tests.support import APPS, Ledger, deploys, fleet, history, request, waits_for

LOCAL = Model("scripted", local=True)
ledger = Ledger()


@pytest.fixture(autouse=True)
def ledger_file(tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGER", str(tmp_path / "ledger"))


@tool(effect="read", local=True)
def look(n: int) -> str:
    return f"{n} " + "found " * 50


@tool(effect="write")
def book(n: int) -> int:
    ledger.add("booked", n)
    return n


@tool(effect="irreversible")
def pay(cents: int) -> int:
    ledger.add("paid", cents)
    return cents


clerk = Agent("clerk", model=LOCAL, tools=[look, book, pay])


def looking(turns):
    def model(messages):
        done = sum(message.role == "tool" for message in messages)
        return call("look", n=done) if done < turns else f"Saw {done}."

    return model


async def activities(client, run):
    events = (await history(client, run)).events
    names = (e.activity_task_scheduled_event_attributes.activity_type.name for e in events)
    return [name for name in names if name]


async def turns(run):
    return [step for step in (await run.trajectory()).steps if isinstance(step, ModelStep)]


async def test_a_run_reads_the_same_as_with_an_ordinary_model_and_schedules_nothing():
    usual = Agent("usual", model=Model("scripted"), tools=[look, book, pay])
    seen = []
    async with serve(clerk, usual, model=looking(3)) as client:
        for agent in usual, clerk:
            run = await client.start(agent, "go")
            events = [event.type async for event in run.events()]
            said = [(message.role, message.content) for message in await run.messages()]
            seen.append((events, said, (await run.result()).usage.turns))
        assert await activities(client, run) == []
        assert all(turn.started_at < turn.finished_at for turn in await turns(run))

        recorded = await run.trajectory()
        fork = await run.fork(at=4)
        assert (await fork.result()).output == "Saw 3."
        assert [turn.reused for turn in await turns(fork)] == [1, 3, None, None]
        later = await client.start(usual, "again", follows=run.id)
        assert (await later.result()).output == "Saw 3."
    assert seen[0] == seen[1]
    await replay(clerk, recorded)


async def test_replies_are_recorded_once_before_writes_and_a_deploy_changes_no_open_run():
    script = [[call("book", n=1), call("book", n=2)], call("pay", cents=9), "Paid."]
    async with deploys(script) as deploy:
        async with deploy(clerk) as client:
            run = await client.start(clerk, "go")
            asked = await request(run)
        async with deploy(Agent("clerk", model=Model("scripted"), tools=[look, book, pay])):
            await run.approve(asked.id, by="ana", args={"cents": 5})
            assert (await run.result()).output == "Paid."
        flush = "surefoot.flush"
        assert await activities(client, run) == [flush, "book", "book", flush, "pay"]
    assert sorted(ledger.entries) == [("booked", 1), ("booked", 2), ("paid", 5)]


@flow
async def booking(ctx: Context) -> None:
    await ctx.call(book, n=1)


@flow
async def parent(ctx: Context) -> None:
    await ctx.run(clerk, "go")
    await (await ctx.start(booking)).result()


@pytest.mark.parametrize(("target", "reply"), [(clerk, call("book", n=1)), (parent, "Go on.")])
async def test_a_cancel_during_a_reply_stops_the_effect_that_follows_it(target, reply):
    asked, cancelled = asyncio.Event(), asyncio.Event()
    loop = asyncio.get_running_loop()

    async def model(messages):
        loop.call_soon_threadsafe(asked.set)
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(cancelled.wait(), loop))
        return reply

    async with serve(target, booking, model=model) as client:
        run = await client.start(target, *(["go"] if target is clerk else []))
        await asked.wait()
        await run.cancel()
        cancelled.set()
        result = await run.result()
    assert (result.status, result.writes, ledger.entries) == ("cancelled", (), [])


async def test_a_reply_may_outlast_a_workflow_task_and_a_cancel_ends_it():
    async with serve(clerk, model=[Streamed("word " * 999, pause=timedelta(seconds=1))]) as client:
        # The client sets no such timeout, and the default would have this test wait for long.
        await client.temporal.start_workflow(
            "clerk",
            "go",
            id=client.task_queue,
            task_queue=client.task_queue,
            task_timeout=timedelta(seconds=3),
        )
        run = client.get(client.task_queue)
        handle, tasks = client.temporal.get_workflow_handle(run.id), 0
        async for event in handle.fetch_history_events(wait_new_event=True):
            if (tasks := tasks + event.HasField("workflow_task_completed_event_attributes")) == 2:
                break
        await run.cancel()
        result = await run.result()
        (turn,) = await turns(run)
    assert (result.status, turn.error) == ("cancelled", "cancelled")
    assert turn.new_messages[-1].content == "go"
    assert turn.usage == result.usage and result.usage.estimated


async def test_an_outage_is_waited_out_and_an_error_is_on_record():
    model = Model("scripted", local=True, retries=0, retry_for=timedelta(minutes=5))
    agent, clock = Agent("patient", model=model), Clock()
    script = [HttpReply(status=503), "Back.", HttpReply(status=401)]
    async with serve(agent, model=script, clock=clock) as client:
        run = await client.start(agent, "go")
        await anext(e async for e in run.events(live=False) if e.type == "wait_started")
        await clock.advance(timedelta(minutes=1))
        assert (await run.result()).output == "Back."
        failed = await client.start(agent, "go")
        assert (await failed.result()).stop_reason == "model_error"
        assert [turn.error_kind for turn in await turns(failed)] == ["auth"]


async def test_a_quota_counts_each_try_once_and_a_run_waits_for_room():
    model = Model(
        "scripted",
        local=True,
        retries=0,
        retry_for=timedelta(minutes=5),
        price=Price(input=0, output=1000),
        max_output_tokens=1000,
        quota=Quota("spend", limit=1.1, per=timedelta(days=1), wait=True),
    )
    agent, clock = Agent("thrifty", model=model, tools=[look]), Clock()
    script = [HttpReply(status=503), call("look", n=1), "word " * 300, "Later."]
    async with serve(agent, model=script, clock=clock) as client:
        run = await client.start(agent, "go")
        await clock.advance_to_end(run)
        cost = (await run.result()).usage.cost_usd
        assert (await client.quota("spend")).used == Decimal(f"{cost:.9f}") > 0.1

        began, run = clock.now(), await client.start(agent, "go")
        await clock.advance_to_end(run)
        assert (await run.result()).usage.turns == len(await turns(run)) == 1
        assert clock.now() - began > timedelta(hours=23)


async def test_a_handoff_keeps_keys_apart_and_text_withheld_and_heeds_a_pause():
    script = [call("transfer_to_billing"), call("book", n=1), "Card 4111."]
    with ScriptedEndpoint(script) as endpoint:

        def keyed(owner):
            where = {"base_url": endpoint.url, "local": True}
            return Model("m", api_key=lambda caller: f"sk-secret-{owner}", **where)

        guardrails = Guardrails(output=lambda ctx, reply: "4111" in reply and "a card number")
        billing = Agent("billing", model=keyed("billing"), tools=[book])
        triage = Agent("triage", model=keyed("triage"), handoffs=[billing], guardrails=guardrails)
        async with deploys() as deploy, deploy(triage, endpoint=None) as client:
            await client.pause("billing", by="ana")
            run = await client.start(triage, "go")
            await waits_for(run, "pause")
            assert not ledger.entries
            await client.resume("billing", by="ana")
            shown = [event async for event in run.events()] + await run.messages()
            assert (await run.result()).stop_reason == "guardrail"
            stored = b"".join(e.SerializeToString() for e in (await history(client, run)).events)
    keys = [each.headers["authorization"].rpartition("-")[2] for each in endpoint.received]
    assert keys == ["triage", "billing", "billing"]
    assert b"sk-secret" not in stored and "Card 4111" not in repr(shown)


async def test_a_long_run_continues_as_new(monkeypatch):
    for name, value in SHORT.items():
        monkeypatch.setattr(name, value)
    # A run learns its history's length only when a workflow task ends.
    monkeypatch.setattr("surefoot.workflows.runtime.scheduler._BYTES_AT_ONCE", 10_000)
    agent = Agent("long", model=LOCAL, tools=[look], limits=Limits(max_turns=100))
    async with serve(agent, model=looking(20)) as client:
        run = await client.start(agent, "go")
        assert (await run.result()).output == "Saw 20."
        assert len(await turns(run)) == 21
        started = (await history(client, run)).events[0]
    assert started.workflow_execution_started_event_attributes.continued_execution_run_id


async def test_a_crash_cannot_change_the_reply_that_led_to_an_effect(tmp_path):
    amounts = itertools.count(1)

    def fickle(messages):
        return "Done." if messages[-1].role == "tool" else call("record", cents=next(amounts))

    async with fleet(APPS / "hasty.py", tmp_path, model=fickle) as workers:
        first = await workers.start()
        run = await workers.client.start("hasty", "go")
        await first.wait()
        await workers.start()
        assert (await run.result()).output == "Done."
    before, after = ledger.entries
    assert before == after
