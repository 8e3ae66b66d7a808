"""LLMPlusP with the real planner. `RECORDINGS=all pytest -s -n0` solves all 333 problems."""

import asyncio
import gzip
import json

import pytest

from surefoot import Agent, ToolContext, ToolError, UsageError, tool
from surefoot.strategies import LLMPlusP
from surefoot.testing import serve
from tests.support import DATA, needs_data
from tests.workflows.strategies.playing import EVERYTHING, finish, play

DOMAIN = """(define (domain rooms) (:requirements :strips)
  (:predicates (at ?r) (door ?a ?b) (lit ?r))
  (:action walk-to :parameters (?from ?to) :precondition (and (at ?from) (door ?from ?to))
    :effect (and (at ?to) (not (at ?from))))
  (:action light :parameters (?room) :precondition (at ?room) :effect (lit ?room)))"""
PROBLEM = """(define (problem p) (:domain rooms) (:objects hall den attic) ; a smile :)
  (:init (at hall) (door hall den) (door den attic)) (:goal (lit attic)))"""


@pytest.fixture
def house(ledger):
    @tool(effect="write")
    def walk_to(start: str, end: str) -> None:
        ledger.add("walk", start, end)

    @tool(effect="irreversible")
    def light(watts: int = 60, room: str = "") -> None:
        ledger.add("light", room)

    return [walk_to, light]


async def test_it_recovers_from_broken_problems_and_runs_the_plan_through_tools(house, ledger):
    broken, unsolvable = (
        PROBLEM.replace("(lit attic)", "(lit loft)"),
        PROBLEM.replace("(at hall)", ""),
    )
    script = [
        broken,
        unsolvable,
        f"Here (I hope):\n```pddl\n{PROBLEM}\n```\nDone (at last).",
        "Lit.",
    ]
    played = await play(LLMPlusP(DOMAIN), script, tools=house)
    assert "cannot be read: Found invalid expression: loft" in played.prompts[1]
    assert "unsolvable" in played.prompts[2]
    assert ledger.entries == [("walk", "hall", "den"), ("walk", "den", "attic"), ("light", "attic")]
    assert [request.tool for request in played.requests] == ["light"]
    assert (played.result.output, played.step_states) == ("Lit.", dict.fromkeys("123", "done"))


async def test_with_no_tools_the_plan_is_told_in_words():
    played = await play(LLMPlusP(DOMAIN, optimal=False), [PROBLEM, "Go up, and light it."])
    assert "(walk-to hall den)\n(walk-to den attic)\n(light attic)" in played.prompts[1]
    assert played.result.output == "Go up, and light it."


async def test_repairs_are_bounded():
    result = (await play(LLMPlusP(DOMAIN, max_repairs=1), ["Walk."] * 2)).result
    assert result.stop_reason == "plan_failed" and "cannot be read" in result.report


async def test_a_broken_domain_is_not_blamed_on_the_model():
    result = (await play(LLMPlusP(DOMAIN[:-2]), [PROBLEM])).result
    assert result.status == "failed" and "Correct LLMPlusP(domain=)" in result.report


async def test_nothing_runs_if_an_action_has_no_tool(house, ledger):
    result = (await play(LLMPlusP(DOMAIN), [PROBLEM], tools=house[:1])).result
    assert "no tool light" in result.report and ledger.entries == []


async def test_a_step_that_fails_ends_the_plan(house, ledger):
    @tool(effect="write")
    def walk_to(start: str, end: str) -> None:
        raise ToolError("The door is locked.")

    played = await play(LLMPlusP(DOMAIN), [PROBLEM], tools=[walk_to, house[1]])
    assert "The door is locked" in played.result.report
    assert played.step_states == {"1": "failed", "2": "skipped", "3": "skipped"}


def test_a_domain_is_text_or_a_file(tmp_path):
    with pytest.raises(UsageError, match="can be read"):
        LLMPlusP(tmp_path / "domain.pddl")
    with pytest.raises(UsageError, match=r"pathlib\.Path"):
        LLMPlusP("domain.pddl")


class Table:
    """Blocksworld's rules, written out apart from the planner."""

    def __init__(self, problem):
        def facts(text):
            return {tuple(f.rpartition("(")[2].split()) for f in text.split(")") if "(" in f}

        start, goal = problem.partition("(:init")[2].split("(:goal")
        self.facts, self.goal, self.moves = facts(start), facts(goal), 0

    def move(self, needs, gives):
        if not self.facts.issuperset(needs):
            raise ToolError(f"{needs} does not hold")
        self.facts = self.facts.difference(needs).union(gives)
        self.moves += 1


@needs_data("blocksworld")
@pytest.mark.timeout(3600 if EVERYTHING else 240)
async def test_blocksworld_plans_are_valid_and_as_short_as_can_be():
    with gzip.open(DATA / "blocksworld" / "problems.jsonl.gz") as lines:
        problems = [json.loads(line) for line in lines][:: 1 if EVERYTHING else 90]
    by_statement = {problem["statement"]: problem["problem_pddl"] for problem in problems}
    tables = {}

    def resting(block, on=None):
        return [("clear", block), ("handempty",), ("on", block, on) if on else ("ontable", block)]

    @tool(effect="write")
    async def pick_up(ctx: ToolContext, ob: str) -> None:
        tables[ctx.run_id].move(resting(ob), [("holding", ob)])

    @tool(effect="write")
    async def put_down(ctx: ToolContext, ob: str) -> None:
        tables[ctx.run_id].move([("holding", ob)], resting(ob))

    @tool(effect="write")
    async def stack(ctx: ToolContext, underob: str, ob: str) -> None:
        tables[ctx.run_id].move([("holding", ob), ("clear", underob)], resting(ob, underob))

    @tool(effect="write")
    async def unstack(ctx: ToolContext, block: str, below: str) -> None:
        tables[ctx.run_id].move(resting(block, below), [("holding", block), ("clear", below)])

    def model(messages):
        return by_statement.get(messages[-1].content, "Done.")

    async def solve(client, problem):
        table = tables[f"bw-{problem['id']}"] = Table(problem["problem_pddl"])
        run = await client.start(agent, problem["statement"], id=f"bw-{problem['id']}")
        assert (await finish(client, run)).result.output == "Done."
        assert table.goal and table.goal <= table.facts
        assert table.moves == len(problem["optimal_plan"])

    strategy = LLMPlusP(DATA / "blocksworld" / "domain.pddl")
    agent = Agent("arm", tools=[pick_up, put_down, stack, unstack], strategy=strategy)
    async with serve(agent, model=model) as client:
        for start in range(0, len(problems), 2):  # In pairs, so that two searches overlap.
            await asyncio.gather(*(solve(client, p) for p in problems[start : start + 2]))
    print(f"\n{len(problems)} plans were valid and of the optimal length")
