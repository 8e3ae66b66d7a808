"""Asking a model for a plan until it writes one that can run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

from surefoot.definitions.context import Context
from surefoot.definitions.tool import Tool
from surefoot.errors import GaveUp
from surefoot.records.base import to_text
from surefoot.records.messages import Message
from surefoot.records.plans import Plan, PlanStep
from surefoot.workflows.plans.references import references
from surefoot.workflows.plans.validation import BadPlan, check_plan, parse_plan

MAX_ATTEMPTS: Final = 3

PLAN_PROMPT: Final = """\
Write a plan for the user's task. Reply with JSON alone, in this form:
{"steps": [
  {"id": "a", "tool": "some_tool", "args": {"query": "..."}},
  {"id": "b", "tool": "another_tool", "args": {"id": "{{a.items.0.id}}"}, "after": []}
]}
{{a}} stands for the result of step a, and {{a.items.0.id}} for a part of it.
Steps run at the same time, unless one refers to another or lists it in "after". Use "after" \
wherever order matters, above all around steps that change something.
The answer is written later from the results, so it needs no step. If nothing needs doing, the \
list is empty."""

REPLAN_PROMPT: Final = (
    "Write a new plan for what is left. Finished steps do not run again, and you can refer to "
    "their results; a fresh reading needs a new id. Do not repeat a call that was refused. Where "
    "a call may have taken effect, find out first. If nothing more can be done, the list is empty."
)

ANSWER_PROMPT: Final = (
    "Now answer the task from these results. Do not write a plan, and claim nothing that the "
    "results do not show."
)


async def make_plan(
    ctx: Context, prompt: str, *, tasks: bool, finished: Mapping[str, PlanStep]
) -> Plan:
    """A checked plan. The exchange with the planner joins the transcript."""
    tools = "\n".join(map(_describe, ctx.agent.tools)) or "(none)"
    instructions = f"{ctx.agent.instructions}\n\n{prompt}\n\nThe tools:\n{tools}".lstrip()
    for _ in range(MAX_ATTEMPTS):
        reply = await ctx.turn(ctx.transcript, instructions=instructions)
        ctx.transcript.append(reply.message)
        try:
            return await vet(ctx, parse_plan(reply.text), tasks=tasks, finished=finished)
        except BadPlan as error:
            reasons = str(error)
        tell(ctx, f"That plan cannot run:\n{reasons}\nWrite it again, corrected.")
    raise GaveUp(
        f"The planner wrote {MAX_ATTEMPTS} plans that cannot run. In the last:\n{reasons}",
        reason="plan_failed",
    )


async def vet(ctx: Context, plan: Plan, *, tasks: bool, finished: Mapping[str, PlanStep]) -> Plan:
    """`check_plan`, and each tool's own check of the arguments that are known already."""
    names = [tool.name for tool in ctx.agent.tools]
    plan = check_plan(plan, tools=names, tasks=tasks, finished=finished)
    calls = {
        step.id: (step.tool, step.args, [k for k, v in step.args.items() if any(references(v))])
        for step in plan.steps
        if step.tool
    }
    by_step = zip(calls, await ctx.support.validate_all(list(calls.values())), strict=True)
    if found := [f"step {id}: {fault}" for id, faults in by_step for fault in faults]:
        raise BadPlan(*found)
    return plan


async def answer(ctx: Context, prompt: str) -> Any:
    tell(ctx, prompt)
    while True:
        reply = await ctx.turn(ctx.transcript, output=ctx.agent.output)
        ctx.transcript.append(reply.message)
        if not ctx.steered:
            return reply.output


def tell(ctx: Context, text: str) -> None:
    """Say something to the planner that is not the user's words."""
    ctx.transcript.append(Message.custom("plan", content=text))


def _describe(tool: Tool[..., Any]) -> str:
    line = f"- {tool.name} ({tool.effect}): {tool.description}\n  args: {to_text(tool.parameters)}"
    # Without the shape of a result, a planner can only guess the paths into it.
    returns = tool.definition.signature.returns.schema
    return f"{line}\n  returns: {to_text(returns)}" if returns else line
