"""Live text is sent only while someone watches."""

import asyncio
import json
import uuid
from contextlib import aclosing, contextmanager
from datetime import timedelta
from unittest import mock

import pytest
from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, ActivityOutboundInterceptor, Interceptor

from surefoot import Agent, ToolContext, Unavailable, tool
from surefoot.activities import heartbeat
from surefoot.controls import watchers
from surefoot.controls.log import Log
from surefoot.definitions.app import App
from surefoot.testing import Streamed, call, serve
from surefoot.workers.tool_worker import serving_tools
from tests.support import history, until

WORDS = " ".join(f"w{n}" for n in range(6000))
ENDLESS = Streamed(WORDS, pause=timedelta(seconds=0.05))
talker = Agent("talker")


class Beats(Interceptor):
    """The run of each heartbeat."""

    def __init__(self):
        self.runs = []

    def intercept_activity(self, next):
        runs = self.runs

        class Outbound(ActivityOutboundInterceptor):
            def heartbeat(self, *details):
                runs.append(activity.info().workflow_id)
                super().heartbeat(*details)

        class Inbound(ActivityInboundInterceptor):
            def init(self, outbound):
                super().init(Outbound(outbound))

        return Inbound(next)


@pytest.fixture
def only_for_watchers(monkeypatch):
    """No beat is sent for the sake of liveness, so whatever arrives was asked for."""
    monkeypatch.setattr(heartbeat, "_LONGEST_SILENCE", 1_000)


@contextmanager
def written():
    """A function that says how many characters the models have streamed."""
    write = heartbeat.Heartbeat.write
    with mock.patch.object(heartbeat.Heartbeat, "write", autospec=True, side_effect=write) as spy:
        yield lambda: sum(len(each.args[2]) for each in spy.call_args_list)


async def hear(run, *, until_word):
    heard = ""
    async with aclosing(run.events()) as events:
        async for event in events:
            if event.type == "text_delta":
                assert event.offset == len(heard)
                if until_word in (heard := heard + event.text):
                    return heard
    raise AssertionError(f"the run ended: {(await run.result()).report}")


async def test_only_the_watched_run_sends_its_text_and_only_for_as_long(only_for_watchers):
    beats = Beats()
    async with serve(talker, model=lambda _: ENDLESS, interceptors=[beats]) as client:
        with written() as characters:
            watched, ignored = [await client.start(talker, "go") for _ in range(2)]
            await until(lambda: characters() > 80)
        assert beats.runs == []
        before = len((await history(client, watched)).events)
        assert WORDS.startswith(await hear(watched, until_word="w30"))
        assert set(beats.runs) == {watched.id}
        assert len((await history(client, watched)).events) == before

        with mock.patch.object(watchers, "_LEASE", 0.01), written() as characters:
            await until(lambda: characters() > 20)
            sent = len(beats.runs)
            await until(lambda: characters() > 120)
        assert len(beats.runs) == sent
        await asyncio.gather(watched.cancel(), ignored.cancel())


async def test_a_second_watcher_gets_a_long_reply_from_its_start(only_for_watchers, monkeypatch):
    monkeypatch.setattr(heartbeat, "_TAIL", 200)
    # Not by the clock, which a busy machine would outlast.
    catching_up = mock.patch.object(watchers, "CATCH_UP", 1_000)
    async with serve(talker, model=[ENDLESS]) as client:
        run = await client.start(talker, "go")
        with catching_up:
            await hear(run, until_word="w1")

        async def sends_only_the_end():
            return (await live_text(client, run)).get("offset")

        await until(sends_only_the_end)
        with catching_up:
            assert WORDS.startswith(await hear(run, until_word="w60"))
        await run.cancel()


async def test_a_call_on_another_worker_than_its_run_is_heard(only_for_watchers):
    heard, queue = asyncio.Event(), uuid.uuid4().hex

    @tool(effect="read", task_queue=queue)
    async def crawl(ctx: ToolContext) -> None:
        ctx.progress("half")
        await heard.wait()

    agent = Agent("a", tools=[crawl])
    async with (
        serve(agent, model=[call("crawl"), "ok"]) as client,
        serving_tools(client.temporal, App([agent]), queue, identity="elsewhere"),
    ):
        async for event in (await client.start(agent, "go")).events():
            if event.type == "progress":
                heard.set()


async def live_text(client, run):
    """What the last heartbeat holds, which is all that a released watcher looks at."""
    described = await client.temporal.get_workflow_handle(run.id).describe()
    for pending in described.raw_description.pending_activities:
        for payload in pending.heartbeat_details.payloads:
            return json.loads(payload.data)
    return {}


async def test_a_watcher_that_cannot_write_hears_the_beats_that_show_life(monkeypatch):
    monkeypatch.setattr(Log, "append", mock.AsyncMock(side_effect=Unavailable("Not allowed.")))
    async with serve(talker, model=[ENDLESS]) as client:
        run = await client.start(talker, "go")
        assert WORDS.startswith(await hear(run, until_word="w1"))
        await run.cancel()


async def test_a_worker_that_cannot_read_its_log_sends_all_text(only_for_watchers, monkeypatch):
    monkeypatch.setattr(Log, "create", mock.AsyncMock(side_effect=Unavailable("Not allowed.")))
    async with serve(talker, model=[ENDLESS]) as client:
        run = await client.start(talker, "go")
        assert WORDS.startswith((await until(lambda: live_text(client, run)))["text"])
        await run.cancel()


async def test_a_full_log_is_replaced_and_none_is_left_open(only_for_watchers, monkeypatch):
    monkeypatch.setattr(watchers, "_MOST_ENTRIES", 2)
    executions = set()
    async with serve(talker, model=lambda _: ENDLESS, identity="rolling") as client:
        log = watchers._log_of(client.temporal, "rolling")
        for _ in range(3):
            run = await client.start(talker, "go")
            await hear(run, until_word="w1")
            await run.cancel()
            executions.add((await log.read()).execution)
    assert len(executions) > 1 and not (await log.read()).is_open
