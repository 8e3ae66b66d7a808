"""Traces and metrics. Providers are set once for a process, so the workers run in their own."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
import uuid

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from temporalio.client import Client
from temporalio.contrib.opentelemetry import TracingInterceptor

from surefoot.testing import call
from surefoot.workers.telemetry import exporters
from tests.support import APPS, Ledger, approve_all, failed_tasks, fleet, history, request, until
from tests.workers.collectors import JAEGER, Receiver, jaeger, tree

pytestmark = pytest.mark.slow

APP = APPS / "traced.py"
ROOT = "invoke_agent support"
STARTER = TracerProvider().get_tracer("shop")


def model(messages):
    """The task lists the turns. Each is the names of the tools to call in it."""
    said = [message for message in messages if message.role != "system"]
    turns = [turn.split() for turn in said[0].content.split(",")]
    taken = sum(message.role == "assistant" for message in said)
    args = {"helper": {"task": "lookup"}, "slow": {}}
    if taken == len(turns):
        return "MARKER done"
    return [call(name, **args.get(name, {"name": f"MARKER {taken}"})) for name in turns[taken]]


@pytest.fixture
def otlp():
    with Receiver() as receiver:
        yield receiver
        receiver.shutdown()


async def test_spans_and_metrics_say_what_happened_and_hold_no_content(tmp_path, otlp):
    async with fleet(APP, tmp_path, model=model) as workers:
        await workers.start(**otlp.env)
        client = workers.client
        run = await client.start("support", "lookup helper helper MARKER, refund")
        usage = (await approve_all(run)).usage
        spans = await until(lambda: otlp.trace_of(run))

        stopped = await client.start("wanderer", "lookup, lookup")
        undone = await client.start("transfer", "MARKER")
        await undone.approve((await request(undone)).id, by="MARKER")
        await undone.resolve((await request(undone)).id, by="MARKER", happened=True)
        failed = await until(lambda: otlp.trace_of(undone))
        await stopped.result()
        await workers.kill(signal.SIGTERM)

    assert tree(otlp.trace_of(run)) == {
        ROOT: 1,
        f"{ROOT} > chat priced": 3,
        f"{ROOT} > execute_tool lookup": 1,
        f"{ROOT} > execute_tool lookup > SELECT": 1,
        f"{ROOT} > execute_tool unknown": 1,
        f"{ROOT} > invoke_agent helper": 2,
        f"{ROOT} > invoke_agent helper > chat priced": 4,
        f"{ROOT} > invoke_agent helper > execute_tool lookup": 2,
        f"{ROOT} > invoke_agent helper > execute_tool lookup > SELECT": 2,
        f"{ROOT} > wait_for_approval refund": 1,
        f"{ROOT} > execute_tool refund": 1,
    }
    chats = [span for span in spans if span.name == "chat priced"]
    (root,) = [span for span in spans if span.name == ROOT]
    assert sorted(sum(c.parent == s.id for c in chats) for s in spans if "helper" in s.name) == [
        2,
        2,
    ]
    assert all(root.start <= span.start <= span.end <= root.end for span in chats)
    assert sum(chat.attributes["gen_ai.usage.input_tokens"] for chat in chats) == usage.input_tokens
    assert root.attributes["gen_ai.usage.output_tokens"] == usage.output_tokens
    assert chats[0].attributes["gen_ai.provider.name"] == "openai"

    flow = "invoke_workflow transfer"
    assert set(tree(failed)) == {
        flow,
        f"{flow} > execute_tool reserve",
        f"{flow} > wait_for_approval wire",
        f"{flow} > execute_tool wire",
        f"{flow} > execute_tool wire > wait_for_resolution wire",
        f"{flow} > execute_tool reserve.undo",
    }
    assert [s.attributes["error.type"] for s in failed if s.name == flow] == ["tool_error"]
    assert b"MARKER" not in otlp.bytes

    ours = {"surefoot.run.name": "support"}
    (tokens,) = otlp.points("gen_ai.client.token.usage", **ours, **{"gen_ai.token.type": "input"})
    assert (tokens.count, tokens.sum) == (7, usage.input_tokens)
    assert otlp.points("surefoot.cost", **ours)[0].as_double == pytest.approx(usage.cost_usd)
    assert otlp.points("gen_ai.client.operation.duration", **ours)[0].count == 7
    assert sum(p.count for p in otlp.points("gen_ai.execute_tool.duration", **ours)) == 4
    (stops,) = otlp.points("surefoot.runs.stopped", **{"surefoot.stop_reason": "max_turns"})
    assert stops.as_int == otlp.points("surefoot.calls.in_doubt")[0].as_int == 1


async def test_it_is_free_when_off_and_can_be_turned_on_under_open_runs(tmp_path, otlp):
    def commands(stored):
        kinds = (event.WhichOneof("attributes") for event in stored.events)
        return [kind for kind in kinds if not kind.startswith("workflow_task")]

    async with fleet(APP, tmp_path, model=model) as workers:
        client = workers.client
        await workers.start()
        assert (await (await client.start("modules")).result()).output == []
        untraced = await client.start("support", "refund")
        await approve_all(untraced)
        run = await client.start("support", "refund")
        await until(client.pending)
        await workers.kill(signal.SIGTERM)

        content = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}
        await workers.start(**otlp.env, **content, OTEL_METRIC_EXPORT_INTERVAL="100")
        (pending,) = await until(lambda: otlp.points("surefoot.requests.pending"))
        await approve_all(run)
        spans = {span.name: span.attributes for span in await until(lambda: otlp.trace_of(run))}
        traced = await client.start("support", "refund")
        await approve_all(traced)
        assert commands(await history(client, traced)) == commands(await history(client, untraced))
        assert not await failed_tasks(client, run)

    assert pending.as_int == 1
    assert spans["execute_tool refund"]["gen_ai.tool.call.result"] == "MARKER 0 paid"
    assert spans["wait_for_approval refund"]["surefoot.request.by"] == "ana"
    asked = json.loads(spans["chat priced"]["gen_ai.input.messages"])
    assert [m["parts"][0]["type"] for m in asked] == ["text", "tool_call", "tool_call_response"]


async def test_a_trace_joins_its_starter_and_outlasts_continue_as_new(tmp_path, otlp):
    task = ",".join(["lookup"] * 4)
    async with fleet(APP, tmp_path, model=model) as workers:
        await workers.start(**otlp.env)
        client = workers.client
        config = client.temporal.config() | {"interceptors": [TracingInterceptor(STARTER)]}
        unsampled = trace.SpanContext(7, 7, is_remote=True)
        with trace.use_span(trace.NonRecordingSpan(unsampled)):
            await (await client.start("support", "lookup")).result()
        with STARTER.start_as_current_span("POST") as ours:
            run = await client.start("support", task)
        with STARTER.start_as_current_span("POST") as theirs:
            plain = await Client(**config).start_workflow(
                "support", task, id=uuid.uuid4().hex, task_queue=client.task_queue
            )
        for each, starter in ((run, ours), (plain, theirs)):
            spans = await until(lambda each=each: otlp.trace_of(each))
            assert spans[0].trace == f"{starter.context.trace_id:032x}"
            assert tree(spans)[f"{ROOT} > chat priced"] == 5
        await run.result()
        started = (await history(client, run)).events[0].workflow_execution_started_event_attributes
        await workers.kill(signal.SIGTERM)
    assert started.continued_execution_run_id
    assert [s.parent for s in otlp.trace_of(run) if s.name == ROOT] == [
        f"{ours.context.span_id:016x}"
    ]
    assert len({span.trace for span in otlp.spans}) == 2


async def test_runs_of_a_users_workflow_are_in_its_trace(tmp_path, otlp):
    async with fleet(APP, tmp_path, model=model) as workers:
        await workers.start(**otlp.env)
        done = await asyncio.to_thread(
            subprocess.run,
            [sys.executable, APP.with_name("front.py")],
            env=workers.env | otlp.env,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert done.stdout.endswith(" MARKER done\n"), done.stderr
        run = workers.client.get(done.stdout.split()[0])
        paths = tree(await until(lambda: otlp.trace_of(run)))
    front = "StartWorkflow:Front > StartChildWorkflow"
    assert paths[f"{front}:support > {ROOT} > chat priced"] == 2
    assert paths[f"{front}:local > invoke_workflow local > execute_tool query"] == 1


async def test_the_apps_own_provider_is_used_and_its_faults_break_nothing(tmp_path, otlp):
    own = Ledger(tmp_path / "spans")
    async with fleet(APP, tmp_path, model=model) as workers:
        await workers.start(
            **otlp.env, OWN_PROVIDER=str(own.path), OTEL_METRICS_EXPORTER="nonesuch"
        )
        assert (await approve_all(await workers.client.start("support", "refund"))).output
        await own.has(ROOT)
    assert len(own.entries) == 5 and not otlp.bytes


async def test_a_collector_that_never_answers_holds_up_no_run(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        async with fleet(APP, tmp_path, model=model) as workers:
            await workers.start(
                OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{deaf.getsockname()[1]}",
                OTEL_EXPORTER_OTLP_TIMEOUT="600",
            )
            assert (await approve_all(await workers.client.start("support", "refund"))).output


@pytest.mark.parametrize(
    ("env", "traces", "metrics"),
    [
        ({"SERVICE_NAME": "shop"}, [], []),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": "x"}, ["otlp_proto_http"], []),
        ({"EXPORTER_OTLP_ENDPOINT": "x", "METRICS_EXPORTER": "none"}, ["otlp_proto_http"], []),
        (
            {"METRICS_EXPORTER": "otlp, console", "EXPORTER_OTLP_PROTOCOL": "grpc"},
            [],
            ["otlp_proto_grpc", "console"],
        ),
    ],
)
def test_the_standard_variables_choose_the_exporters(monkeypatch, env, traces, metrics):
    for name, value in env.items():
        monkeypatch.setenv(f"OTEL_{name}", value)
    assert (exporters("traces"), exporters("metrics")) == (traces, metrics)


@pytest.mark.skipif(not JAEGER, reason="jaeger-all-in-one, from conda-forge, is not on PATH")
async def test_jaeger_has_the_whole_trace_of_a_run_whose_workers_were_killed(tmp_path, ledger):
    with jaeger() as server:
        await until(lambda: server.get("services"))
        async with fleet(APP, tmp_path, model=model) as workers:
            await workers.start(**server.env)
            with STARTER.start_as_current_span("POST") as starter:
                run = await workers.client.start("support", "helper, slow, refund")
            await ledger.has("slow")
            await workers.kill()

            await workers.start(**server.env)
            asked = await request(run)
            await workers.kill()

            await workers.start(**server.env)
            await run.approve(asked.id, by="ana")
            assert (await run.result()).output == "MARKER done"
            await workers.kill(signal.SIGTERM)

        def ours():
            # A tool's own span is in the exporter's queue, which a kill empties.
            spans = server.trace(f"{starter.context.trace_id:032x}")
            spans = [span for span in spans if span.name != "SELECT"]
            return len(spans) >= 12 and spans

        spans = await until(ours)
    assert tree(spans) == {
        ROOT: 1,
        f"{ROOT} > chat priced": 4,
        f"{ROOT} > invoke_agent helper": 1,
        f"{ROOT} > invoke_agent helper > chat priced": 2,
        f"{ROOT} > invoke_agent helper > execute_tool lookup": 1,
        f"{ROOT} > execute_tool slow": 1,
        f"{ROOT} > wait_for_approval refund": 1,
        f"{ROOT} > execute_tool refund": 1,
    }
    assert [s.attributes["surefoot.attempts"] for s in spans if s.name.endswith("slow")] == ["2"]
