"""The loop gate over plans, problems and search paths, and the repeats that it must let through."""

from itertools import count

import pytest

from surefoot import Limits, ToolError, tool
from surefoot.strategies import LATS, Action, LLMPlusP, PlanExecute, ReWOO
from surefoot.testing import call
from tests.workflows.strategies.playing import plan, play, step

DOMAIN = "(define (domain walk))"
PLANNERS = [ReWOO(max_repairs=4), PlanExecute(max_replans=4)]
planners = pytest.mark.parametrize("strategy", PLANNERS, ids=lambda s: type(s).__name__)


@pytest.fixture
def tools(ledger):
    @tool(effect="read")
    def fetch(n: int) -> str:
        ledger.add("fetch")
        raise ToolError(f"Request {len(ledger.entries)} failed.")

    @tool(effect="read", polls=True)
    def poll() -> str:
        raise ToolError("Not yet.")

    @tool(effect="read")
    def look(n: int) -> str:
        ledger.add("look", n)
        return "nothing"

    @tool(effect="write")
    def edit(n: int) -> None:
        ledger.add("edit", n)

    return [fetch, poll, look, edit]


def numbered(reply):
    numbers = count()
    return lambda messages: reply(next(numbers))


@planners
async def test_a_call_that_fails_in_plan_after_plan_stops_the_run(strategy, tools, ledger):
    model = numbered(lambda n: plan(step(f"a{n}", "fetch", n=1), step(f"b{n}", "edit", n=1)))
    result = (await play(strategy, model, tools=tools)).result
    assert (result.status, result.stop_reason) == ("stopped", "loop")
    assert "fetch(n=1)" in result.report
    assert (ledger.entries.count("fetch"), ledger.entries.count(("edit", 1))) == (3, 1)


@pytest.mark.parametrize(
    "steps",
    [
        lambda n: [step("a", "fetch", n=n)],
        lambda n: [step("a", "poll")],
        lambda n: [step(f"e{n}", "edit", n=n), step("a", "fetch", f"e{n}", n=1)],
        lambda n: [step(f"{id}{n}", "fetch", n=n) for id in "abc"],
    ],
    ids=["other arguments", "polls", "a new write between", "thrice in one plan"],
)
async def test_plans_that_get_somewhere_use_all_their_repairs(steps, tools):
    played = await play(ReWOO(max_repairs=3), numbered(lambda n: plan(*steps(n))), tools=tools)
    assert (played.result.stop_reason, len(played.prompts)) == ("plan_failed", 4)


async def test_the_last_plan_that_is_allowed_still_ends_as_plan_failed(tools):
    played = await play(PlanExecute(), lambda _: plan(step("a", "fetch", n=1)), tools=tools)
    assert played.result.stop_reason == "plan_failed"


async def test_a_task_step_that_keeps_failing_stops_the_run():
    def model(messages):
        doing = "The step:" in messages[-1].content
        return "FAILED: no" if doing else plan({"id": "a", "task": "Guess."})

    played = await play(PlanExecute(max_replans=4), model, limits=Limits(max_repeats=2))
    assert (played.result.stop_reason, len(played.prompts)) == ("loop", 4)


async def test_a_rejected_plan_is_not_put_to_a_person_without_end(tools):
    played = await play(
        PlanExecute(max_replans=4, review=True),
        lambda _: plan(step("a", "edit", n=1)),
        tools=tools,
        decide=lambda run, request: run.reject(request.id, by="ana", reason="Not that."),
    )
    assert (played.result.stop_reason, len(played.requests)) == ("loop", 3)


@tool(effect="read")
def planner(domain: str, problem: str, optimal: bool) -> dict:
    if "good" not in problem:
        return {"fault": "It has no goal."}
    return {"actions": [{"name": "edit", "objects": {"n": "1"}}] * 4, "domain_actions": ["edit"]}


async def test_the_same_faulty_problem_stops_the_run():
    model = numbered(lambda n: f"Try {n}: (define {' ' * n}(problem p))")
    played = await play(LLMPlusP(DOMAIN, planner=planner, max_repairs=5), model)
    assert (played.result.stop_reason, len(played.calls)) == ("loop", 3)
    assert "It has no goal." in played.result.report


async def test_new_problems_and_a_plan_that_repeats_an_action_pass(tools, ledger):
    script = [f"(define (problem {name}))" for name in ("a", "b", "c", "good")] + ["done"]
    played = await play(LLMPlusP(DOMAIN, planner=planner, max_repairs=5), script, tools=tools)
    assert (played.result.output, ledger.entries) == ("done", [("edit", 1)] * 4)


def searcher(move):
    """`move` takes the arguments of the path's calls so far."""

    def model(messages):
        if "Judge how likely" in messages[-1].content:
            return {"value": 1 if "found" in messages[-1].content else 0.5}
        return move([c.args.get("n") for message in messages for c in message.tool_calls])

    return model


@pytest.mark.parametrize(
    ("move", "made"),
    [(lambda path: call("look", n=1), 2), (lambda path: call("look", n=len(path) % 2), 5)],
    ids=["in a row", "in turns"],
)
async def test_a_search_whose_every_path_goes_in_circles_stops(move, made, tools, ledger):
    played = await play(LATS(max_branches=1, memory=0), searcher(move), tools=tools)
    assert (played.result.stop_reason, len(ledger.entries)) == ("loop", made)


async def test_a_path_that_goes_in_circles_ends_and_its_siblings_go_on(tools, ledger):
    firsts = iter([1, 2])

    def move(path):
        if not path:
            return call("look", n=next(firsts))
        return "found" if path == [2, 1, 1] else call("look", n=1)

    played = await play(LATS(max_branches=2, memory=0), searcher(move), tools=tools)
    assert (played.result.output, ledger.entries.count(("look", 1))) == ("found", 4)


async def test_a_search_may_poll(tools):
    model = searcher(lambda path: call("poll") if len(path) < 4 else "found")
    assert (await play(LATS(max_branches=1), model, tools=tools)).result.output == "found"


async def test_a_proposer_in_code_may_repeat_a_call(tools):
    @tool(effect="read", local=True)
    def propose(actions: list[Action]) -> list[Action]:
        return [Action(tool="look", args={"n": 1}) if len(actions) < 4 else Action(output="found")]

    played = await play(LATS(propose=propose), searcher(None), tools=tools)
    assert played.result.output == "found"
