"""One agent for each strategy, all on one errand: look at an order, then pay it.

The scripted model keeps no state, so it answers a worker that took over as it did the first.
"""

import json

from surefoot import Agent, Model, Price, ToolContext, Verdict, tool
from surefoot.strategies import (
    LATS,
    LLMPlusP,
    PlanExecute,
    ReAct,
    Reflexion,
    ReWOO,
    SelfRefine,
    Single,
    TreeOfThoughts,
)
from surefoot.testing import call
from tests.support import Ledger


@tool(effect="read")
async def look(order: str) -> str:
    return "unpaid"


@tool(effect="irreversible")
async def pay(ctx: ToolContext, order: str) -> str:
    Ledger().add(ctx.run_id, order)
    return "paid"


@tool(effect="read")
async def is_one(output: int) -> Verdict:
    return Verdict(output == 1, "Say 1.")


@tool(effect="read")
async def planner(domain: str, problem: str, optimal: bool) -> dict:
    """Stands in for Fast Downward, which has tests of its own."""
    if not problem:
        return {"fault": "There is no problem."}
    actions = [{"name": name, "objects": {"order": "right"}} for name in ("look", "pay")]
    return {"actions": actions, "domain_actions": ["look", "pay"]}


STRATEGIES = {
    "Single": Single(),
    "ReAct": ReAct(),
    "PlanExecute": PlanExecute(),
    "ReWOO": ReWOO(),
    "SelfRefine": SelfRefine(check=is_one),
    "Reflexion": Reflexion(check=is_one),
    "Reflexion-PlanExecute": Reflexion(check=is_one, inner=PlanExecute()),
    "Reflexion-SelfRefine": Reflexion(inner=SelfRefine(check=is_one)),
    **{f"ToT-{how}": TreeOfThoughts(search=how, max_depth=1) for how in ("beam", "bfs", "dfs")},
    "LATS": LATS(max_branches=1),
    "LLMPlusP": LLMPlusP("(define (domain shop))", planner=planner),
}
MODEL = Model("m", price=Price(input=1, output=1))
AGENTS = {
    name: Agent(
        name,
        model=MODEL,
        instructions=f"<{name}>",
        tools=[look, pay],
        output=int,
        strategy=strategy,
    )
    for name, strategy in STRATEGIES.items()
}
globals().update({f"agent {name}": agent for name, agent in AGENTS.items()})


def name_in(messages):
    return messages[0].content[1:].partition(">")[0]


def model(messages):
    name, system, last = name_in(messages), messages[0].content, messages[-1].content
    said = "\n".join(message.content for message in messages[1:])
    results = [message.content for message in messages if message.role == "tool"]
    if name == "Single":
        return "1" if "not valid" in last else "one"
    if "Write a plan" in system:
        steps = [{"id": t, "tool": t, "args": {"order": "right"}} for t in ("look", "pay")]
        steps[1]["after"] = ["look"]
        if "PlanExecute" in name:
            steps[0] = {"id": "look", "task": "Look."}
        return json.dumps({"steps": [] if "Rejected" in said else steps})
    if "PDDL problem" in system:
        return "" if "Fumble" in said else "(define (problem p))"
    if "Propose" in last:
        return {"thoughts": ["wrong", "right"]}
    if "Judge how likely" in last:
        return {"value": 0.2 if "wrong" in last else 1}
    if last.startswith("Now answer"):
        return "1"
    if "Go in circles" in said and (name != "LATS" or "You had planned" in said):
        return call("look", order="again")
    order = "wrong" if "wrong" in said else "right"
    if not results:
        return call("look", order=order)
    return call("pay", order=order) if len(results) == 1 and "The step:" not in said else "1"
