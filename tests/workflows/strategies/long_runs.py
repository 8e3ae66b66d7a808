"""One agent for each strategy that continues as new. The scripted model keeps no state."""

from surefoot import Agent, Hooks, Limits, NextTurn, ToolError, Verdict, tool
from surefoot.strategies import (
    LATS,
    Action,
    LLMPlusP,
    PlanExecute,
    Reflexion,
    ReWOO,
    SelfRefine,
    TreeOfThoughts,
)
from surefoot.testing import call
from tests.support import Ledger
from tests.workflows.strategies.playing import plan, step


@tool(effect="write", undo=lambda n: Ledger().add("unbook", n))
def book(n: int) -> dict:
    Ledger().add("book", n)
    return {"next": n + 1}


@tool(effect="read")
def look(n: int) -> int:
    if n < 0:
        raise ToolError("Nothing there.")
    return n


@tool(effect="read")
def is_right(output: int) -> Verdict:
    return Verdict(output == 1, "Say 1.")


@tool(effect="read")
def planner(domain: str, problem: str, optimal: bool) -> dict:
    actions = [{"name": "book", "objects": {"n": str(n)}} for n in range(3)]
    return {"actions": actions, "domain_actions": ["book"]}


@tool(effect="read", local=True)
def digits(thoughts: list[str]) -> list[str]:
    return ["7", "8"]


@tool(effect="read", local=True)
def total(thoughts: list[str]) -> float:
    return sum(map(int, thoughts))


@tool(effect="read")
def answer_of(thoughts: list[str]) -> int:
    return int(thoughts == ["7", "8"])


@tool(effect="read", local=True)
def moves(actions: list[Action], lessons: list[str]) -> list[Action]:
    """The first rollout reads and fails. The second books, and the model takes over from it."""
    if actions:
        return [Action(output=len(lessons))]
    return [Action(tool="look", args={"n": 0}), Action(tool="book", args={"n": 0})]


def thinker(search, **settings):
    return TreeOfThoughts(search=search, propose=digits, evaluate=total, max_depth=2, **settings)


STRATEGIES = {
    "PlanExecute": PlanExecute(review=True),
    "ReWOO": ReWOO(),
    "LLMPlusP": LLMPlusP("(define (domain shop))", planner=planner),
    "SelfRefine": SelfRefine(check=is_right),
    "Reflexion": Reflexion(check=is_right),
    "Reflexion-ReWOO": Reflexion(check=is_right, inner=ReWOO()),
    "ToT-beam": thinker("beam"),
    "ToT-bfs": thinker("bfs", answer=answer_of, check=is_right),
    "ToT-dfs": thinker("dfs", answer=answer_of, check=is_right),
    "LATS": LATS(propose=moves, max_depth=2, check=is_right),
}


def hurry(ctx, messages):
    """It changes the agent once, so the change is lost unless a checkpoint keeps it."""
    if sum(message.role == "tool" for message in messages) == 1:
        return NextTurn(instructions=f"{ctx.agent.instructions} Hurry.", tools=[book])
    return None


AGENTS = {
    name: Agent(
        name,
        instructions=f"<{name}>",
        tools=[book, look],
        output=int,
        strategy=strategy,
        hooks=Hooks(prepare_next_turn=hurry),
        limits=Limits(max_turns=60),
        undo_on_stop=True,
    )
    for name, strategy in STRATEGIES.items()
}

FIRST_PLAN = plan(
    step("b", "book", n=0),
    step("a", "book", "b", n="{{b.next}}"),
    step("c", "look", "a", n=-1),
    step("d", "book", "c", n=9),
)
SECOND_PLAN = plan(step("e", "book", n=0), step("f", "book", "e", n="{{a.next}}"))


def model(messages):
    system, last = messages[0].content, messages[-1].content
    said = "\n".join(message.content for message in messages[1:])
    results = sum(message.role == "tool" for message in messages)
    if "Write a plan" in system:
        return SECOND_PLAN if "Write a new plan" in said else FIRST_PLAN
    if "PDDL problem" in system:
        return "(define (problem p))"
    if "failed attempt at a task" in last:
        return "Say 1."
    if "Judge how likely" in last:
        return {"value": 0.5}
    if results < 3 and not last.startswith("Now answer"):
        return call("book", n=results)
    judged = "<SelfRefine>" in system or "<Reflexion" in system
    return "0" if judged and "Say 1." not in said else "1"
