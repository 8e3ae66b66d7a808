"""Frozen flows: they pass the linters, and do the same for another case with fewer turns."""

import ast
import json
import re
import subprocess
import sys
import types

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot import Agent, Limits, UsageError, demo
from surefoot.insights.freezing import freeze, syntax
from surefoot.testing import call, serve
from tests.apps import store
from tests.support import approve_all, request
from tests.support.type_check import mypy

HOSTILE = '"""\'\'\'\\ {__import__("os")} }{ \n# \u202e\x00'


async def frozen(agent, task, model, module=store):
    async with serve(agent, model=model) as client:
        run = await client.start(agent, task)
        assert (await approve_all(run)).status == "completed"
        trajectory = await run.trajectory()
    store.made.clear()
    found = freeze(trajectory, agent, module)
    scope = vars(types.ModuleType("frozen"))
    exec(compile(found.source, "frozen.py", "exec"), scope)
    return scope[found.name], found


async def outcome(flow, task, model=()):
    async with serve(flow, model=model) as client:
        run = await client.start(flow, task)
        result = await approve_all(run)
        return result.output, await run.trajectory()


async def frozen_demo_plan():
    return await frozen(demo.refund_desk, demo.task_for("1001"), demo.stand_in, demo)


async def test_the_demos_plan_handles_another_order_and_still_waits_for_approval():
    flow, found = await frozen_demo_plan()
    async with serve(flow, demo.refund_desk, model=demo.stand_in) as client:
        original = await client.start(demo.refund_desk, demo.task_for("1004"))
        wanted = await request(original)
        await original.cancel()
        run = await client.start(flow, "1004")
        assert (await request(run)).args == wanted.args
        assert not demo.shop.refunds_of("1004")
        result = await approve_all(run)
    assert [paid.cents for paid in demo.shop.refunds_of("1004")] == [15_300]
    assert (result.usage.turns, found.asks) == (2, 2)
    assert wanted.args["reason"] in result.output
    assert "1001" not in found.source.partition("INSTRUCTIONS")[2]


async def frozen_react_run():
    replies = [
        call("get_order", order_id="404"),
        call("get_order", order_id="17"),
        call("get_customer", customer_id="c-170"),
        call("refund", order_id="17", cents=1700),
        call("email", to="c-170@example.com", body="We are sorry.", tone="curt"),
        "Refunded.",
    ]
    replies[2], replies[3] = replies[3], replies[2]
    return await frozen(store.desk, "Refund order 17.", replies)


async def test_a_react_run_keeps_a_model_only_for_judgement(made):
    flow, found = await frozen_react_run()
    output, run = await outcome(flow, "23", [{"body": "So sorry.", "tone": "warm"}, "Done."])
    assert (output, run.usage.turns) == ("Done.", 2)
    assert made == [("refund", "23", 2300), ("email", "c-230@example.com", "So sorry.")]
    assert run.tool_calls[1].approved_by == ("ana",)
    assert "Refund order 23." in run.prompt(run.model_calls[0])[0].content
    assert "`cents` of `refund` is copied from `order`: they were equal." in found.guesses
    assert "A call of `get_order` that failed is left out." in found.guesses


async def frozen_judged_amount():
    replies = [
        call("get_order", order_id="17"),
        call("search", query="policy", limit=5),
        call("refund", order_id="17", cents=1700),
        "r-17",
    ]
    return await frozen(store.desk, "Refund order 17 by our policy", replies)


async def test_an_amount_is_judged_where_the_model_had_read_something_else_too(made):
    flow, found = await frozen_judged_amount()
    assert "order, search_result = await asyncio.gather(" in found.source
    output, run = await outcome(flow, {"order_id": "23", "query": "rules"}, [{"cents": 900}])
    assert (output, made) == ("r-23", [("refund", "23", 900)])
    assert run.tool_calls[1].args == {"query": "rules", "limit": 5}


async def frozen_loops():
    replies = [
        call("get_customer", customer_id="c-170"),
        call("get_order", order_id="172"),
        call("get_order", order_id="171"),
        [call("refund", order_id=id, cents=int(id) * 100) for id in ("171", "172")],
        [call("search", query=words) for words in ("late parcels", "lost parcels")],
        "All refunded.",
    ]
    return await frozen(store.desk, "Refund all that c-170 bought", replies)


async def test_calls_for_each_item_become_loops(made):
    flow, _ = await frozen_loops()
    _, run = await outcome(flow, "c-500", [{"query_list": ["x"]}, "Done."])
    assert made == [("refund", str(id), id * 100) for id in (501, 502, 503)]
    assert run.tool_calls[-1].args["query"] == "x"


async def frozen_pick_from_a_list():
    replies = [call("get_customer", customer_id="c-170"), call("get_order", order_id="172"), "Hm."]
    return await frozen(store.desk, "What did c-170 buy last?", replies)


async def test_a_pick_from_a_list_is_left_to_the_model(made):
    flow, _ = await frozen_pick_from_a_list()
    _, run = await outcome(flow, "c-500", [{"order_id": "503"}, "That."])
    assert run.tool_calls[-1].args == {"order_id": "503"}


async def frozen_nested_arguments():
    ids = [str(number) for number in range(11, 18)]
    address = {"city": "Town 170", "zip": "Z170"}
    replies = [
        [*(call("get_order", order_id=id) for id in ids), call("search", query="help/17")],
        call("get_customer", customer_id="c-170"),
        call("ship", address=address, on="2030-01-02", link="https://example.com/help/17"),
        "parcel to Z170",
    ]
    return await frozen(store.desk, f"Replace {' '.join(ids)} on 2030-01-02", replies)


async def test_nested_arguments_json_in_text_and_many_calls_at_once(made):
    flow, found = await frozen_nested_arguments()
    names = list(flow.definition.signature.parameters["properties"])
    values = [*map(str, range(21, 28)), "2031-05-06"]
    output, _ = await outcome(flow, dict(zip(names, values, strict=True)))
    assert (output, found.asks) == ("parcel to Z270", 0)
    assert made == [("ship", "Z270", "2031-05-06", "https://example.com/help/27")]


async def frozen_second_plan():
    first = [
        {"id": "a", "tool": "get_order", "args": {"order_id": "17"}},
        {"id": "b", "tool": "get_order", "args": {"order_id": "404"}},
    ]
    second = [
        {"id": "weigh", "task": "How much of {{a.total_cents}} for order 17? {{!JSON}}"},
        {"id": "c", "tool": "refund", "args": {"order_id": "{{a.id}}", "cents": "{{weigh.sum}}"}},
    ]
    weighing = [call("search", query="rules"), '```json\n{"sum": 850}\n```']
    replies = [{"steps": first}, {"steps": second}, *weighing, {"id": "r-17", "cents": 850}]
    return await frozen(store.planner, "Refund order 17", replies)


async def test_a_plan_with_a_second_plan_and_a_step_that_uses_tools(made):
    flow, _ = await frozen_second_plan()
    output, run = await outcome(flow, "23", [call("search", query="x"), {"sum": 70}])
    assert (output, made) == (store.Receipt(id="r-23", cents=70), [("refund", "23", 70)])
    assert [step.model for step in run.model_calls] == ["small", "small"]
    assert "How much of 2300 for order 23? {{JSON}}" in run.prompt(run.model_calls[0])[0].content
    assert run.limits.max_tokens == 900_000


async def frozen_hostile_text():
    wire_name = []

    def model(messages, body):
        wire_name[:] = [body["tools"][0]["function"]["name"]] if "tools" in body else []
        turn = sum(message.role == "assistant" for message in messages)
        args = [{"class": "A1"}, {"class": "key-A1", HOSTILE: HOSTILE + "!", "model_dump": "a b"}]
        return call(wire_name[0], **args[turn]) if turn < 2 else HOSTILE + "?"

    return await frozen(store.odd, f"{HOSTILE} A1 {HOSTILE}", model)


async def test_hostile_names_results_and_tasks_land_only_in_literals(made):
    name = store.odd.tools[0].name
    flow, found = await frozen_hostile_text()
    _, run = await outcome(flow, "B2", [{HOSTILE: "chosen", "model_dump": "too"}, "Done."])
    assert made == [{"class": "B2"}, {"class": "key-B2", HOSTILE: "chosen", "model_dump": "too"}]
    assert run.tool_calls[0].tool == name
    assert run.prompt(run.model_calls[0])[0].content.startswith(f"{HOSTILE} B2 {HOSTILE}")
    assert run.setups[0].instructions == store.odd.instructions
    tree = ast.parse(found.source)
    assert not {"os", "__import__"} & {n.id for n in ast.walk(tree) if isinstance(n, ast.Name)}
    assert found.source.replace("\n", "").isprintable()


async def frozen_no_calls():
    return await frozen(store.desk, "Say hello", ["Hello."])


async def test_a_run_with_no_calls_takes_its_task():
    flow, _ = await frozen_no_calls()
    _, run = await outcome(flow, "Say bye", ["Bye."])
    assert run.prompt(run.model_calls[0])[0].content == "Say bye"


async def test_what_cannot_be_frozen_is_refused():
    bare = Agent("bare")
    async with serve(store.desk, model=lambda _: call("get_order", order_id="1")) as client:
        run = await client.start(store.desk, "Go", limits=Limits(max_turns=1))
        await run.result()
        stopped = await run.trajectory()
    with pytest.raises(UsageError, match="is stopped"):
        freeze(stopped, store.desk, store)
    completed = stopped.model_copy(update={"state": "completed"})
    with pytest.raises(UsageError, match="called get_order, which bare no longer has"):
        freeze(completed, bare, store)
    with pytest.raises(UsageError, match="cannot name the flow"):
        freeze(completed, store.desk, store, name="class")
    spec = stopped.targets[0].model_copy(update={"strategy": {"strategy": "SelfRefine"}})
    with pytest.raises(UsageError, match="used SelfRefine"):
        freeze(completed.model_copy(update={"targets": (spec,)}), store.desk, store)


async def test_the_command_freezes_an_export_and_overwrites_nothing(cli, tmp_path):
    async with serve(store.desk, model=[call("get_order", order_id="17"), "c-170"]) as client:
        run = await client.start(store.desk, "Who bought 17?")
        await run.result()
        (tmp_path / "run.json").write_text((await run.trajectory()).model_dump_json(), "utf-16")
    assert "--app" in cli("freeze", "run.json").stderr
    words = ["freeze", "run.json", "--app", store.__file__, "-o", "buyer.py", "--name", "buyer"]
    assert json.loads(cli(*words, "--json").stdout)["asks"] == 0
    assert "return order.customer_id" in (tmp_path / "buyer.py").read_text()
    assert (again := cli(*words)).exit_code == 2
    assert "exists" in again.stderr


async def test_frozen_flows_pass_ruff_and_strict_mypy(tmp_path):
    for make in (
        frozen_demo_plan,
        frozen_react_run,
        frozen_judged_amount,
        frozen_loops,
        frozen_pick_from_a_list,
        frozen_nested_arguments,
        frozen_second_plan,
        frozen_hostile_text,
        frozen_no_calls,
    ):
        _, found = await make()
        (tmp_path / f"{make.__name__}.py").write_text(found.source, "utf-8")
    # A checker that saw no files, or took every tool's result for `Any`, would pass them all.
    sound = (tmp_path / "frozen_react_run.py").read_text("utf-8")
    spoiled = sound.replace("order.customer_id", "order.no_such_field") + "import os\n"
    (tmp_path / "spoiled.py").write_text(spoiled, "utf-8")
    rules = "--select=E,W,F,I,B,UP,SIM,C4,RET,PIE,RUF,ANN --ignore=ANN401 --line-length=100"
    rules += " --config=lint.isort.known-first-party=['tests']"
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "--output-format=concise"]
    linted = subprocess.run([*ruff, *rules.split()], cwd=tmp_path, capture_output=True, text=True)
    for done in linted, mypy(tmp_path, "."):
        faulted = set(re.findall(r"^(\S+\.py):\d+", done.stdout, re.MULTILINE))
        assert (done.returncode, faulted) == (1, {"spoiled.py"}), done.stdout + done.stderr


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.text(st.characters() | st.sampled_from("\"'\\{} \n"), max_size=150), max_size=3))
def test_any_text_is_written_as_a_literal_that_means_it(texts):
    pieces = [piece for text in texts for piece in (syntax.Hole("hole"), text)][1:]
    scope = {"hole": "|"}
    exec("\n".join(syntax.lines(syntax.String(pieces, "value = "))), scope)
    assert scope["value"] == "|".join(texts)
