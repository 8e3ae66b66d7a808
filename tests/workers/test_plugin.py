"""Surefoot inside a team's own Temporal client, worker, workflows and schedules."""

import asyncio
import dataclasses
import json
import uuid
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleIntervalSpec,
    ScheduleSpec,
    ScheduleState,
    WorkflowFailureError,
)
from temporalio.common import RawValue
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import PayloadCodec
from temporalio.exceptions import ApplicationError
from temporalio.worker import Replayer, Worker

from surefoot import (
    Agent,
    Context,
    RunNotFound,
    ToolContext,
    Unavailable,
    UsageError,
    flow,
    resource,
    tool,
    use,
)
from surefoot.connection.connect import open_throwaway
from surefoot.temporal import SurefootPlugin, client_for, run_child
from surefoot.testing import ScriptedEndpoint, call, serve
from tests.apps import orders
from tests.support import history, request, until

WORKFLOWS = [orders.Checkout, orders.Trusting, orders.Impatient, orders.Echo, orders.Export]
CHARGE = call("charge", request={"customer": "bo", "cents": "500"})


class Zip(PayloadCodec):
    async def encode(self, payloads):
        return [
            Payload(metadata={"encoding": b"zip"}, data=zlib.compress(p.SerializeToString(), 0))
            for p in payloads
        ]

    async def decode(self, payloads):
        return [
            Payload.FromString(zlib.decompress(p.data)) if p.metadata["encoding"] == b"zip" else p
            for p in payloads
        ]


ZIPPED = dataclasses.replace(pydantic_data_converter, payload_codec=Zip())


async def connect(**options):
    address = (await open_throwaway()).temporal.service_client.config.target_host
    return await Client.connect(address, **options)


def new_id():
    return uuid.uuid4().hex


@pytest.fixture
def team(monkeypatch, ledger):
    """The team's own client and worker, with the plugin added."""
    monkeypatch.setenv("LEDGER", str(ledger.path))

    @asynccontextmanager
    async def working(*targets, model=(), activities=(orders.charge,), **options):
        temporal = await connect(plugins=[SurefootPlugin(*targets)], data_converter=ZIPPED)
        with ScriptedEndpoint(model) as endpoint:
            monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
            monkeypatch.setenv("SUREFOOT_MODEL", "scripted")
            queue = new_id()
            async with Worker(
                temporal, task_queue=queue, workflows=WORKFLOWS, activities=activities, **options
            ):
                yield client_for(temporal, queue)

    return working


async def begin(client, run, arg):
    return await client.temporal.start_workflow(run, arg, id=new_id(), task_queue=client.task_queue)


async def first_request(run):
    async def started():
        try:
            return await run.trajectory()
        except RunNotFound:
            return None

    await until(started)
    return await request(run)


async def test_a_sandboxed_workflow_runs_an_agent_whose_tool_is_its_own_activity(team, ledger):
    async with team(orders.billing, model=[CHARGE, {"charged": 500}]) as client:
        parent = await begin(client, orders.Checkout.run, "Charge bo")
        (asked,) = await until(lambda: client.pending(caller={"tenant": "acme"}))
        run = client.get(asked.run_id)
        await run.approve(asked.id, by="ana")
        assert await parent.result() == "501 cents"
        (step,) = (await run.trajectory()).tool_calls
        histories = [await parent.fetch_history(), await history(client, run)]
    assert (step.tool, step.approved_by, step.result) == ("charge", ("ana",), 500)
    assert ledger.entries == [("charged", "own", 1), ("charged", "bo", 500)]
    started = histories[1].events[0].workflow_execution_started_event_attributes
    assert started.input.payloads[0].metadata["encoding"] == b"zip"
    plugins = [SurefootPlugin(orders.billing)]
    replayer = Replayer(workflows=WORKFLOWS, plugins=plugins, data_converter=ZIPPED)
    for each in histories:
        await replayer.replay_workflow(each)


async def test_a_workflow_gets_the_report_of_a_run_that_did_not_complete(team):
    def model(messages):
        if any(message.content == "wander" for message in messages):
            return call("archive", size=len(messages))
        return call("charge", request={"customer": "bo", "cents": len(messages)})

    async with team(orders.billing, model=model) as client:
        stopped = await begin(client, orders.Checkout.run, "wander")
        assert (await stopped.result()).startswith("stopped max_turns 0: Run ")

        cancelled = await begin(client, orders.Checkout.run, "pay")
        run = client.get(f"{cancelled.id}-billing")
        await run.approve((await first_request(run)).id, by="ana")
        await request(run)
        await run.cancel()
        said = await cancelled.result()
        assert said.startswith("cancelled cancelled 1: ") and "Effects that stand" in said

        with pytest.raises(WorkflowFailureError) as failure:
            await (await begin(client, orders.Trusting.run, "biling")).result()
        assert "no agent or flow named 'biling'" in str(failure.value.cause)


async def test_a_workflow_that_stops_waiting_cancels_its_run(team):
    async with team(orders.billing, model=[CHARGE]) as client:
        run = client.get(new_id())
        parent = await begin(client, orders.Impatient.run, run.id)
        await first_request(run)
        await parent.signal(orders.Impatient.give_up)
        assert await parent.result() == "gave up"
        assert (await run.trajectory()).state == "cancelled"
        with pytest.raises(WorkflowFailureError) as failure:
            again = await begin(client, orders.Impatient.run, run.id)
            await until(lambda: has(again, "start_child_workflow_execution_failed"))
            await again.signal(orders.Impatient.give_up)
            await again.result()
        assert failure.value.cause.type == "RunConflict"
    with pytest.raises(UsageError, match=r"Client\.start"):
        await run_child(orders.billing, "go")


async def has(handle, kind):
    return any(
        e.HasField(f"{kind}_event_attributes") for e in (await handle.fetch_history()).events
    )


async def test_only_runs_use_the_payload_store(team, tmp_path):
    async with team(
        orders.billing, model=[call("archive", size=3_000_000), {"charged": 0}]
    ) as ours:
        text = "y" * 300_000
        echo = await begin(ours, orders.Echo.run, text)
        await echo.result()
        assert not (tmp_path / "home").exists()
        plain = await connect(data_converter=ZIPPED)
        assert await plain.get_workflow_handle(echo.id).result() == text

        run = await client_for(plain, ours.task_queue).start(orders.billing, "go")
        assert (await run.result()).output.charged == 0
        assert len((await run.trajectory()).tool_calls[0].result) == 3_000_000


async def test_a_workflow_that_the_next_deploy_brings_waits_for_it(team):
    async with team(orders.billing) as client:
        newer = await begin(client, "Refund", "17")
        await until(lambda: has(newer, "workflow_task_failed"))
        assert (await newer.describe()).close_time is None
        await newer.terminate()


async def test_sync_activities_and_methods_are_tools_that_keep_their_heartbeats(team):
    class Exporter:
        rows = 3

        @activity.defn(name="ExportRows")
        def export(self, table: str) -> str:
            done = (activity.info().heartbeat_details or [0])[0]
            activity.heartbeat(done + 1)
            if done + 1 < self.rows:
                raise ConnectionError("dropped")
            return f"{table} by {activity.info().workflow_type} in {activity.info().attempt}"

    @activity.defn
    async def hopeless() -> str:
        raise ApplicationError("no such account", non_retryable=True)

    export = Exporter().export
    agent = Agent("etl", tools=[tool(effect="idempotent")(export), tool(effect="read")(hopeless)])
    model = [[call("export", table="orders"), call("hopeless")], "ok"]
    with ThreadPoolExecutor() as threads:
        own = {"activities": [export, hopeless], "activity_executor": threads}
        async with team(agent, model=model, max_concurrent_activities=4, **own) as client:
            run = await client.start(agent, "go")
            await run.result()
            exported, refused = (await run.trajectory()).tool_calls
            assert (
                await (await begin(client, orders.Export.run, "own")).result()
                == "own by Export in 3"
            )
    assert exported.result == "orders by etl in 3"
    assert refused.attempts == 1 and "no such account" in refused.error


async def test_progress_is_heard_while_a_tool_heartbeats():
    heard = asyncio.Event()

    @tool(effect="read")
    async def work(ctx: ToolContext) -> None:
        ctx.progress("half")
        while not heard.is_set():
            activity.heartbeat({"text": 17})
            await asyncio.sleep(0.01)

    agent = Agent("a", tools=[work])
    async with serve(agent, model=[call("work"), "ok"]) as client:
        async for event in (await client.start(agent, "go")).events():
            if event.type == "progress":
                assert event.text == "half"
                heard.set()


@workflow.defn(dynamic=True, sandboxed=False)
class Anything:
    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> None: ...


@workflow.defn(name="billing", sandboxed=False)
class Namesake:
    @workflow.run
    async def run(self) -> None: ...


@activity.defn(dynamic=True)
async def anything(args: Sequence[RawValue]) -> None: ...


@activity.defn(name="archive")
async def namesake() -> None: ...


@pytest.mark.parametrize(
    ("own", "fix"),
    [
        ({"workflows": [Anything]}, "a task queue of its own"),
        ({"activities": [anything]}, "a task queue of its own"),
        ({"workflows": [Namesake]}, "Rename one"),
        ({"activities": [namesake]}, r"@tool\(name="),
    ],
)
async def test_a_clash_is_refused_and_a_queue_of_its_own_settles_it(own, fix):
    with pytest.raises(UsageError, match=fix):
        Worker(await connect(plugins=[SurefootPlugin(orders.billing)]), task_queue="q", **own)
    temporal = await connect(plugins=[SurefootPlugin(orders.billing, task_queue="agents")])
    async with Worker(temporal, task_queue=new_id(), **own) as worker:
        config = worker.config(active_config=True)
    assert config["workflows"] + config["activities"] == next(iter(own.values()))


async def test_the_plugin_belongs_on_the_client():
    with pytest.raises(UsageError, match=r"Client\.connect"):
        Worker(await connect(), task_queue="q", plugins=[SurefootPlugin(orders.billing)])


async def test_a_plugged_in_worker_opens_and_closes_resources(team):
    log = []

    @resource
    async def pool():
        log.append("open")
        if len(log) > 1:
            raise OSError("no route")
        yield "rows"
        log.append("close")

    @tool(effect="read")
    def query(db: str = use(pool)) -> str:
        return db

    @flow
    async def report(ctx: Context) -> str:
        return await ctx.call(query)

    async with team(report) as client:
        assert (await (await client.start(report)).result()).output == "rows"
    assert log == ["open", "close"]
    with pytest.raises(Unavailable, match="pool, which query uses, did not open: OSError"):
        async with team(report):
            await asyncio.Event().wait()


@flow
async def nightly(ctx: Context, region: str, days: int = 1) -> str:
    return await ctx.ask(f"{region} {days}")


async def test_a_plain_client_starts_a_run_by_name():
    agent = Agent("helper")
    async with serve(agent, nightly, model=lambda messages: messages[-1].content) as client:
        plain = await connect()
        for name, task, output in [
            ("helper", "退款 17", "退款 17"),
            ("nightly", json.dumps({"region": "eu", "days": 7}), "eu 7"),
            ("nightly", {"region": "us"}, "us 1"),
        ]:
            id = new_id()
            ending = await plain.execute_workflow(name, task, id=id, task_queue=client.task_queue)
            assert ending["output"] == (await client.get(id).result()).output == output


async def test_a_schedule_starts_runs():
    async with serve(nightly, model=lambda messages: messages[-1].content) as client:
        action = ScheduleActionStartWorkflow(
            "nightly", '{"region": "eu"}', id=new_id(), task_queue=client.task_queue
        )
        every_second = ScheduleSpec(intervals=[ScheduleIntervalSpec(timedelta(seconds=1))])
        twice = ScheduleState(limited_actions=True, remaining_actions=2)
        schedule = await (await connect()).create_schedule(
            new_id(), Schedule(action, every_second, state=twice)
        )

        async def both():
            runs = await client.runs(state="completed")
            return len(runs) == 2 and runs

        try:
            runs = await until(both)
        finally:
            await schedule.delete()
        assert [(await client.get(run.id).result()).output for run in runs] == ["eu 1"] * 2
