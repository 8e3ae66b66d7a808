"""What each strategy costs on one task, and how long a plan of eight steps takes.

    uv run python benchmarks/strategies.py

The strategies, their prompts, Temporal and the PDDL planner are real. The model is a script that
does what it is asked, so this measures each strategy's shape and says nothing about quality.
"""

import asyncio
import json
import statistics
from collections.abc import Sequence
from typing import Any

from surefoot import Agent, Context, Flow, Message, Strategy, Verdict, flow, tool
from surefoot.strategies import (
    LATS,
    LLMPlusP,
    PlanExecute,
    ReAct,
    Reflexion,
    ReWOO,
    SelfRefine,
    TreeOfThoughts,
)
from surefoot.testing import call, serve

REGIONS = ("north", "south", "east", "west", "centre", "islands")
TASK = f"Add up the sales of these regions: {', '.join(REGIONS)}."
TOTAL = "6000"
DOMAIN = """(define (domain sales) (:predicates (known ?region))
  (:action sales :parameters (?region) :effect (known ?region)))"""


@tool(effect="read")
async def sales(region: str) -> dict[str, Any]:
    """A region's sales, by product."""
    return {"region": region, "total": 1000, "products": {f"product {n}": 20 for n in range(50)}}


@tool(effect="read")
async def is_total(output: str) -> Verdict:
    return Verdict(output == TOTAL, "A region is missing from the sum.")


@flow
async def by_code(ctx: Context, task: str) -> str:
    figures = await asyncio.gather(*(ctx.call(sales, region=region) for region in REGIONS))
    return await ctx.ask(f"{task}\nNow answer from {json.dumps(figures, separators=(',', ':'))}")


class Script:
    def __init__(self, *, at_once: bool = False, slips: int = 0) -> None:
        self.at_once, self.slips = at_once, slips

    def __call__(self, messages: Sequence[Message]) -> Any:
        first, last = messages[0].content, messages[-1].content
        if "Write a plan" in first:
            return {"steps": [{"id": r, "tool": "sales", "args": {"region": r}} for r in REGIONS]}
        if "PDDL problem" in first:
            goal = " ".join(f"(known {region})" for region in REGIONS)
            objects = f"(:objects {' '.join(REGIONS)})"
            return f"(define (problem p) (:domain sales) {objects} (:init) (:goal (and {goal})))"
        if "Propose different" in last:
            return {"thoughts": [f"Way {n} to go about it." for n in range(5)]}
        if "Judge how likely" in last:
            return {"reason": "It is on track.", "value": 1}
        if "failed attempt" in last:
            return "Count every region."
        todo = REGIONS[sum(message.role == "tool" for message in messages) :]
        if todo and "Now answer" not in last:
            return [call("sales", region=region) for region in (todo if self.at_once else todo[:1])]
        self.slips -= 1
        return TOTAL if self.slips < 0 else "5000"


CASES: dict[str, tuple[Strategy | Flow[..., str], Script]] = {
    "A flow": (by_code, Script()),
    "`ReWOO`": (ReWOO(), Script()),
    "`PlanExecute`": (PlanExecute(), Script()),
    "`LLMPlusP`": (LLMPlusP(DOMAIN), Script()),
    "`ReAct`, all six calls in one turn": (ReAct(), Script(at_once=True)),
    "`ReAct`, one call a turn": (ReAct(), Script()),
    "`SelfRefine`, second draft passes": (SelfRefine(check=is_total), Script(slips=1)),
    "`Reflexion`, second trial passes": (Reflexion(check=is_total), Script(slips=1)),
    "`LATS`, first rollout passes": (LATS(check=is_total, max_depth=7), Script()),
    "`TreeOfThoughts`, beam of 5, depth 3": (TreeOfThoughts(), Script()),
}


async def costs() -> None:
    print("| strategy | model calls | input tokens | output tokens |\n|---|--:|--:|--:|")
    for name, (how, script) in CASES.items():
        target = how if isinstance(how, Flow) else Agent("adder", tools=[sales], strategy=how)
        async with serve(target, model=script) as client:
            result = await (await client.start(target, TASK)).result()
        assert result.output == TOTAL
        usage = result.usage
        print(f"| {name} | {usage.turns} | {usage.input_tokens:,} | {usage.output_tokens:,} |")


@tool(effect="read")
async def wait(seconds: float) -> None:
    await asyncio.sleep(seconds)


async def timing(runs: int = 5) -> None:
    layers = [["a1", "a2", "a3"], ["b1", "b2", "b3"], ["c1", "c2"]]
    steps = [
        {"id": id, "tool": "wait", "args": {"seconds": 1}, "after": before}
        for before, layer in zip([[], *layers], layers, strict=False)
        for id in layer
    ]
    agent = Agent("waiter", tools=[wait], strategy=PlanExecute())
    seconds = []
    async with serve(agent, model=[{"steps": steps}, "Done."] * runs) as client:
        for _ in range(runs):
            run = await client.start(agent, "Wait.")
            await run.result()
            done = await run.trajectory()
            assert done.finished_at and len(done.tool_calls) == len(steps)
            seconds.append((done.finished_at - done.started_at).total_seconds())
    middle = statistics.median(seconds)
    print(f"\nEight one-second steps in three layers: {middle:.1f} s (median of {runs} whole runs)")


if __name__ == "__main__":
    asyncio.run(costs())
    asyncio.run(timing())
