"""`prepare`, and keys that come from a function."""

import asyncio
import itertools
import json
import re
import signal
from datetime import timedelta

import pytest

from surefoot import Agent, Context, Limits, Model, Price, Quota, Setup, UsageError, flow, tool
from surefoot.testing import HttpReply, ScriptedEndpoint, call, serve
from tests.apps import tenants
from tests.support import APPS, approve_all, deploys, fleet, history, request, result_of, until
from tests.workers.collectors import Receiver

APIS = tenants.APIS


@tool(effect="read")
async def look(n: int = 0) -> str:
    return "seen"


@tool(effect="irreversible")
async def pay() -> str:
    return "paid"


def sent_key(received):
    return received.headers.get("x-api-key") or received.headers["authorization"].split()[1]


def as_told(messages):
    """Calls the tool that the task names, or fails as an endpoint that quotes the key would."""
    task = next(message.content for message in messages if message.role == "user")
    if task.startswith("refuse"):
        key = tenants.key_of(int(task.split()[1]))
        return HttpReply(401, {"error": {"message": f"Incorrect API key: {key}"}})
    if messages[-1].role == "tool" or task == "answer":
        return "done"
    return call("helper", task="answer") if task == "helper" else call(task)


async def test_fifty_tenants_on_one_worker_never_share_or_store_a_key(tmp_path, ledger, capfd):
    waiting, everyone = set(), asyncio.Event()

    async def model(messages, body):
        waiting.add(body["model"])
        if len(waiting) == 50:
            everyone.set()
        await everyone.wait()
        return as_told(messages)

    with Receiver() as otlp:
        async with fleet(APPS / "tenants.py", tmp_path, model=model) as workers:
            await workers.start(
                **otlp.env, OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true"
            )
            client = workers.client
            tasks = {0: "helper", 1: "helper", 2: "helper", 3: "refuse 3", 4: "refuse 4"}
            tasks[5] = "refuse 5"
            runs = [
                await client.start(
                    "parent" if n in (6, 7) else "support",
                    tasks.get(n, "answer"),
                    caller={"tenant": n},
                )
                for n in range(50)
            ]
            results = [await run.result() for run in runs]
            children = [each for run in runs[6:8] for each in await client.runs(parent=run.id)]
            stored = [await history(client, run) for run in (*runs, *children)]
            await until(lambda: all(map(otlp.trace_of, runs[:6])))
            await workers.kill(signal.SIGTERM)
            logs = b"".join(await asyncio.gather(*workers._draining)).decode()
        otlp.shutdown()

    assert [n for n, result in enumerate(results) if result.status != "completed"] == [3, 4, 5]
    assert all("Incorrect API key: [hidden]" in result.report for result in results[3:6])
    assert len(workers.endpoint.received) == 50 + 3 * 2
    for received in workers.endpoint.received:
        number = int(json.loads(received.body)["model"].removeprefix("model-"))
        assert sent_key(received) == tenants.key_of(number)
        assert re.findall(rb"Serve tenant (\d+)", received.body) == [b"%d" % number]
        assert received.path.endswith(("completions", "responses", "messages")[number % 3])
        assert b"terces" not in received.body
    assert sorted(n for _, n in ledger.entries) == sorted([*range(50), 0, 1, 2])
    histories = b"".join(event.SerializeToString() for each in stored for event in each.events)
    assert len(children) == 2 and b"Serve tenant 49" in histories and b"terces" not in histories
    assert b"Serve tenant 1" in otlp.bytes and b"terces" not in otlp.bytes
    assert "terces" not in logs + "".join(capfd.readouterr())


async def test_another_worker_carries_on_with_each_tenants_key(ledger, monkeypatch):
    monkeypatch.setenv("LEDGER", str(ledger.path))
    options = {
        "endpoint": None,
        "max_cached_workflows": 10,
        "sticky_queue_schedule_to_start_timeout": timedelta(seconds=1),
    }
    with ScriptedEndpoint(as_told) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        async with deploys() as deploy:
            async with deploy(tenants.support, **options) as client:
                runs = [
                    await client.start("support", "pay", caller={"tenant": n}) for n in (1, 2, 3)
                ]
                for run in runs:
                    await request(run)
            async with deploy(tenants.support, **options):
                assert [(await approve_all(run)).output for run in runs] == ["done"] * 3
    keys = [(json.loads(each.body)["model"], sent_key(each)) for each in endpoint.received]
    assert sorted(keys) == [(f"model-{n}", tenants.key_of(n)) for n in (1, 1, 2, 2, 3, 3)]
    # Only a closure has to be made again.
    assert sorted(n for _, n in ledger.entries) == [1, 1, 2, 3, 3]


async def test_a_key_is_fetched_for_each_request_in_every_api(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-workers-own")
    monkeypatch.setenv("OPENAI_ORG_ID", "the-workers-org")
    tokens = (f"token-{n}" for n in itertools.count())

    async def token(caller):
        return next(tokens)

    script = [HttpReply(503, headers={"retry-after-ms": "1"}), "done"] * 3
    with ScriptedEndpoint(script) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", endpoint.url)
        agents = [Agent(api, model=Model("m", api=api, api_key=token)) for api in APIS]
        async with deploys() as deploy, deploy(*agents, endpoint=None) as client:
            for agent in agents:
                assert (await result_of(client, agent, "Go.")).output == "done"
    assert list(map(sent_key, endpoint.received)) == [f"token-{n}" for n in range(6)]
    assert "the-workers" not in str([each.headers for each in endpoint.received])


async def test_with_no_key_from_its_function_nothing_is_sent(monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", "the-workers-own")

    def vault(caller):
        if caller["gives"] == "error":
            raise OSError("could not renew sk-terces")
        return caller["gives"]

    with ScriptedEndpoint(["done"]) as endpoint:
        agent = Agent("a", model=Model("m", base_url=endpoint.url, api_key=vault, retries=1))

        @flow
        async def improvising(ctx: Context) -> str:
            made = Model("m", base_url=endpoint.url, api_key=lambda _: ctx.run_id)
            return await ctx.ask("Go.", model=made)

        async with deploys() as deploy, deploy(agent, improvising, endpoint=None) as client:
            for caller, said in [
                (None, "raised TypeError at .*test_tenants.py.* has no caller="),
                ({"gives": "error"}, "raised OSError .*attempt 2 of 2"),
                *(({"gives": it}, "one line of ASCII") for it in ("", None, "a\nb")),
            ]:
                report = (await result_of(client, agent, "Go.", caller=caller)).report
                assert re.search(said, report) and "terces" not in report + caplog.text
            assert "at the top level" in (await result_of(client, improvising)).report
    assert endpoint.received == []


async def test_a_prepared_model_counts_against_its_tenants_quota():
    daily = Quota("tokens", limit=5, per=timedelta(days=1), key=lambda ctx: ctx.caller["tenant"])
    priced = Model("m", price=Price(input=1, output=1), quota=daily)
    agent = Agent("a", prepare=lambda caller: Setup(model=priced))
    async with serve(agent, model=["done"]) as client:
        result = await result_of(client, agent, "Go.", caller={"tenant": "acme"})
        used = (await client.quota(daily, "acme")).used
    assert float(used) == pytest.approx(result.usage.cost_usd) and used > 0


def test_a_model_takes_no_key_itself():
    with pytest.raises(UsageError, match="never takes the key") as raised:
        Model("m", api_key="sk-terces")
    assert "terces" not in str(raised.value)


async def test_prepare_narrows_an_agent_and_leaves_the_rest(monkeypatch):
    monkeypatch.setattr("surefoot.workflows.runtime.checkpoints._LONG_EVENTS", 20)
    callers, bodies = [], []

    async def prepare(caller):
        callers.append(caller)
        return Setup(tools=[look], limits=Limits(max_turns=5))

    def model(messages, body):
        bodies.append(body)
        return call("look", n=len(messages)) if len(bodies) > 1 else call("pay")

    agent = Agent(
        "a", instructions="Hi.", tools=[look, pay], limits=Limits(max_repeats=4), prepare=prepare
    )
    async with serve(agent, model=model) as client:
        run = await client.start(agent, "Go.", caller={"tenant": "a"})
        assert (await run.result()).stop_reason == "max_turns"
        assert (
            (await history(client, run))
            .events[0]
            .workflow_execution_started_event_attributes.continued_execution_run_id
        )
        trajectory = await run.trajectory()
        assert callers == [{"tenant": "a"}]
        await (await run.retry(limits=Limits(max_turns=1))).result()
    assert callers == [{"tenant": "a"}] * 2
    assert (trajectory.limits.max_turns, trajectory.limits.max_repeats) == (5, 4)
    assert "There is no tool pay" in trajectory.tool_calls[0].error
    for body in bodies:
        assert [each["function"]["name"] for each in body["tools"]] == ["look"]
        assert body["messages"][0]["content"] == "Hi."


async def test_a_failed_prepare_calls_no_model_and_says_why():
    def prepare(caller):
        return {"tool": Setup(tools=["pay"]), "dict": {}, "fine": None}[caller["case"]]

    agent = Agent("a", tools=[look], prepare=prepare)

    @flow
    async def outer(ctx: Context) -> str:
        return await ctx.run(agent, "Go.")

    async with serve(outer, model=["one", "two"]) as client:
        for case, said in [("tool", "does not declare"), ("dict", "a dict"), ("?", "KeyError")]:
            for target, task in ((agent, "Go."), (outer, None)):
                result = await result_of(client, target, task, caller={"case": case})
                assert result.status == "failed" and said in result.report
        first = await result_of(client, agent, "Go.", caller={"case": "fine"})
        assert (await result_of(client, agent, "More.", follows=first.run_id)).output == "two"
