"""PlanExecute and ReWOO: the graph, replanning and review."""

import asyncio
from collections import defaultdict

import pytest
from pydantic import BaseModel

from surefoot import Agent, Approval, Hooks, ToolError, UsageError, tool
from surefoot.strategies import PlanExecute, ReAct, ReWOO
from surefoot.testing import HttpReply, call, serve
from tests.support import request
from tests.workflows.strategies.playing import finish, plan, play, step


class Order(BaseModel):
    id: int
    cents: int


@tool(effect="read")
async def get_order(id: int) -> Order:
    """Look up an order."""
    if id == 404:
        raise ToolError("There is no such order.")
    return Order(id=id, cents=id * 100)


@pytest.fixture
def shop(ledger):
    @tool(effect="write")
    async def mail(text: str) -> str:
        ledger.add("mail", text)
        if text == "lost":
            raise ConnectionError("the line dropped")
        return "sent"

    @tool(effect="irreversible", approval=Approval(when=lambda cents: cents > 100))
    async def refund(cents: int) -> str:
        ledger.add("refund", cents)
        return "refunded"

    return [get_order, mail, refund]


async def test_results_flow_through_tool_steps_and_a_task_for_the_executor(shop, ledger):
    script = [
        plan(
            step("a", "get_order", id=5),
            {"id": "b", "task": "How much of {{a}} is owed?"},
            step("c", "refund", cents="{{b.cents}}"),
        ),
        call("get_order", id=6),
        '{"cents": 250}',
        Order(id=5, cents=250),
    ]
    played = await play(
        PlanExecute(executor="small"), script, tools=shop, output=Order, model="big"
    )
    assert played.result.output == Order(id=5, cents=250)
    assert ledger.entries == [("refund", 250)]
    assert [(r.path, r.args) for r in played.requests] == [(("c",), {"cents": 250})]
    steps = played.trajectory.model_calls
    assert [(s.model, s.path) for s in steps] == [
        ("big", ()),
        *[("small", ("b",))] * 2,
        ("big", ()),
    ]
    assert 'How much of {"id":5,"cents":500} is owed?' in played.prompts[1]
    assert (
        '"cents"' in played.trajectory.setups[steps[0].setup].instructions.partition("returns")[2]
    )
    (made,) = [note.plan for note in played.trajectory.notes if note.type == "plan_made"]
    assert [s.after for s in made.steps] == [(), ("a",), ("b",)]
    assert played.step_states == dict.fromkeys("abc", "done")


async def test_eight_steps_run_in_three_layers_and_a_slow_one_holds_up_only_its_own():
    layers = {"a": asyncio.Barrier(3), "b": asyncio.Barrier(2)}
    done = defaultdict(asyncio.Event)

    @tool(effect="read")
    async def work(id: str) -> str:
        # Nothing ends unless steps overlap, and the last layer starts while the first still runs.
        if id == "slow":
            await done["c1"].wait()
        elif id[0] in layers:
            await layers[id[0]].wait()
        done[id].set()
        return id

    graph = {"a1": [], "a2": [], "a3": [], "slow": [], "b1": ["a1", "a2"], "b2": ["a3"]}
    graph |= {"c1": ["b1", "b2"], "c2": ["b2", "slow"]}
    steps = [step(id, "work", *after, id=id) for id, after in graph.items()]
    played = await play(ReWOO(), [plan(*steps), "done"], tools=[work])
    ran = {s.path[0]: s for s in played.trajectory.tool_calls}
    assert played.step_states == dict.fromkeys(graph, "done")
    assert all(ran[a].finished_at <= ran[id].started_at for id in graph for a in graph[id])


async def test_rewoo_makes_two_model_calls_where_react_makes_seven():
    def numbered(n):
        @tool(effect="read", name=f"add_{n}")
        async def add(to: int) -> int:
            return to + n

        return add

    tools = [numbered(n) for n in range(1, 7)]
    chain = [step(f"s{n}", f"add_{n}", to=f"{{{{s{n - 1}}}}}" if n > 1 else 0) for n in range(1, 7)]

    def react(messages):
        totals = ["0", *(m.content for m in messages if m.role == "tool")]
        return call(f"add_{len(totals)}", to=int(totals[-1])) if len(totals) < 7 else totals[-1]

    planned = await play(ReWOO(), [plan(*chain), "21"], tools=tools)
    looped = await play(ReAct(), react, tools=tools)
    assert planned.calls == looped.calls
    assert "s6: 21" in planned.prompts[-1]
    assert (looped.result.output, looped.result.usage.turns) == ("21", 7)
    assert planned.result.usage.turns == 2


async def test_a_bad_plan_goes_back_with_its_reasons_before_anything_runs(shop, ledger):
    first = step("a", "mail", text="hi")
    script = [
        plan(first, step("b", "refund", cents="lots")),
        plan(first, {"id": "b", "task": "Think."}),
        plan(first, step("b", "refund", "b", cents=1)),
    ]
    played = await play(ReWOO(), script, tools=shop)
    assert "step b: cents: Input should be a valid integer" in played.prompts[1]
    assert 'a "task" is not possible here' in played.prompts[2]
    assert played.result.stop_reason == "plan_failed"
    assert "b -> b" in played.result.report
    assert ledger.entries == []


@pytest.mark.parametrize("strategy", [PlanExecute(), ReWOO()], ids=["PlanExecute", "ReWOO"])
async def test_a_replan_never_runs_a_finished_step_again(strategy, shop, ledger):
    hello = step("m", "mail", text="hi")
    script = [
        plan(hello, step("o", "get_order", id=404), step("r", "refund", cents="{{o.cents}}")),
        plan(
            hello,
            step("again", "mail", text="hi"),
            step("o", "get_order", id=1),
            step("r", "refund", "m", cents="{{o.cents}}"),
        ),
        "done",
    ]
    played = await play(strategy, script, tools=shop)
    assert "m: sent\n\nStep o failed: There is no such order.\nNot run: r." in played.prompts[1]
    assert ledger.entries == [("mail", "hi"), ("refund", 100)]
    assert played.result.output == "done"


async def test_a_write_that_was_planned_twice_is_made_twice_across_a_replan(shop, ledger):
    first, second = step("a", "mail", text="hi"), step("c", "mail", "b", text="hi")
    lookups = [step("b", "get_order", id=id) for id in (404, 1)]
    await play(
        ReWOO(), [plan(first, lookups[0], second), plan(lookups[1], second), "ok"], tools=shop
    )
    assert ledger.entries == [("mail", "hi")] * 2


async def test_a_missing_field_fails_its_step_and_replans_are_bounded(shop, ledger):
    lookup = step("o", "get_order", id=1)
    script = [plan(lookup, step("r", "refund", cents="{{o.total}}"))] * 2
    played = await play(PlanExecute(max_replans=1), script, tools=shop)
    assert played.result.stop_reason == "plan_failed"
    assert "o has the fields id, cents" in played.result.report
    assert played.calls == [("get_order", 1)]


async def test_a_replan_repeats_neither_a_rejected_call_nor_quietly_one_in_doubt(shop, ledger):
    def both(n):
        return plan(step(f"r{n}", "refund", cents=900), step(f"m{n}", "mail", text="lost"))

    def reject(run, request):
        return run.reject(request.id, by="ana", reason="no")

    played = await play(PlanExecute(), [both(1), both(2), plan(), "no"], tools=shop, decide=reject)
    assert [request.tool for request in played.requests] == ["refund", "mail"]
    assert "Step m1 may or may not have taken effect" in played.prompts[1]
    assert ledger.entries == [("mail", "lost")]
    assert played.result.output == "no"


async def test_a_task_that_fails_tells_the_planner_what_it_had_called(shop):
    task = plan({"id": "t", "task": "Mail them."})
    script = [task, call("mail", text="hi"), "FAILED: no address", plan(), "Sorry."]
    played = await play(PlanExecute(), script, tools=shop)
    assert 'Step t failed: no address It had called mail(text="hi").' in played.prompts[3]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [(call("get_order", id=1), "hook"), (HttpReply(401, {"error": {}}), "model_error")],
)
async def test_what_no_plan_can_mend_ends_the_run(reply, reason, shop):
    hooks = Hooks(should_stop_after_turn=lambda ctx, messages: True)
    script = [plan({"id": "t", "task": "Look."}), reply]
    played = await play(PlanExecute(), script, tools=shop, hooks=hooks)
    assert (played.result.stop_reason, len(played.prompts)) == (reason, 2)


async def too_much(step, result):
    return step.tool == "get_order" and result["cents"] > 500 and "that is too much"


@pytest.mark.parametrize(
    ("replan_when", "said"),
    [(too_much, "that is too much"), (lambda s, r: s.id == "o", "something has changed")],
)
async def test_replan_when_stops_a_stale_plan(replan_when, said, shop, ledger):
    lookup = step("o", "get_order", id=9)
    script = [
        plan(lookup, step("r", "refund", cents="{{o.cents}}")),
        plan(step("m", "mail", text="{{o.cents}} is too much")),
        "done",
    ]
    played = await play(PlanExecute(replan_when=replan_when), script, tools=shop)
    assert said in played.prompts[1]
    assert ledger.entries == [("mail", "900 is too much")]


async def test_a_person_rejects_a_plan_then_breaks_one_then_edits_one(shop, ledger):
    edits = [None, [step("m", "post", text="x")], [step("m", "mail", text="edited")]]

    def decide(run, request):
        assert ledger.entries == []
        if steps := edits.pop(0):
            return run.approve(request.id, by="ana", args={"steps": steps})
        return run.reject(request.id, by="ana", reason="be polite")

    script = [*(plan(step("m", "mail", text=text)) for text in "abc"), "done"]
    played = await play(PlanExecute(review=True), script, tools=shop, decide=decide)
    assert played.requests[0].args == {
        "steps": [{"id": "m", "tool": "mail", "args": {"text": "a"}}]
    }
    assert "ana rejected the plan: be polite" in played.prompts[1]
    assert "there is no tool post" in played.prompts[2]
    assert "A person changed the plan" in played.prompts[3]
    assert ledger.entries == [("mail", "edited")]


async def test_a_plan_rejected_with_no_reason_stops_the_run(shop, ledger):
    played = await play(
        PlanExecute(review=True),
        [plan(step("m", "mail", text="a"))],
        tools=shop,
        decide=lambda run, request: run.reject(request.id, by="ana"),
    )
    assert (played.result.stop_reason, ledger.entries) == ("rejected", [])


async def test_a_message_from_a_person_stops_the_plan_and_costs_no_replan(shop, ledger):
    agent = Agent("agent", tools=shop, strategy=PlanExecute(max_replans=0))
    script = [plan(step("r", "refund", cents=900), step("m", "mail", "r", text="hi")), plan(), "ok"]
    async with serve(agent, model=script) as client:
        run = await client.start(agent, "Refund and mail.")
        await request(run)
        await run.send("Do not mail them.")
        played = await finish(client, run)
    assert played.prompts[1].endswith("Do not mail them.")
    assert (played.result.output, ledger.entries) == ("ok", [("refund", 900)])


@pytest.mark.parametrize(
    "settings",
    [{"max_replans": -1}, {"executor": 5}, {"replan_when": lambda: 1}, {"replan_when": "x"}],
)
def test_a_wrong_setting_is_refused_at_once(settings):
    with pytest.raises(UsageError, match="takes"):
        PlanExecute(**settings)
