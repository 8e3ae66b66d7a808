"""A person's look at a plan. It is a call that needs approval, and is decided like any other."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from surefoot.definitions.context import Context
from surefoot.definitions.tool import Tool
from surefoot.errors import GaveUp, Rejected
from surefoot.records.base import to_text
from surefoot.records.plans import Plan, PlanStep
from surefoot.workflows.plans.planning import tell, vet
from surefoot.workflows.plans.validation import BadPlan, read_plan

_STEP = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "tool": {"type": "string"},
        "args": {"type": "object"},
        "task": {"type": "string"},
        "after": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["id"],
    "additionalProperties": False,
}


def review_tool() -> Tool[..., Any]:
    return Tool.from_schema(
        "review_plan",
        "Run this plan. Calls in it that need approval still ask for their own.",
        {
            "type": "object",
            "properties": {"steps": {"type": "array", "items": _STEP}},
            "required": ["steps"],
            "additionalProperties": False,
        },
        lambda steps: steps,
        effect="read",
        approval=True,
        local=True,
    )


async def reviewed(
    ctx: Context, plan: Plan, tool: Tool[..., Any], finished: Mapping[str, PlanStep]
) -> Plan:
    """The plan as a person approved it. Raises `Rejected` with what the planner should hear."""
    proposed = plan.model_dump(mode="json", exclude_defaults=True)["steps"]
    try:
        approved = await ctx.call(tool, steps=proposed)
    except Rejected as error:
        if not (error.by and error.reason):
            raise GaveUp(f"The plan was not approved. {error}", reason="rejected") from None
        raise Rejected(f"{error.by} rejected the plan: {error.reason}") from None
    if approved == proposed:
        return plan
    edit = f"A person changed the plan to {to_text({'steps': approved})}"
    try:
        plan = await vet(ctx, read_plan(approved), tasks=True, finished=finished)
    except BadPlan as error:
        raise Rejected(f"{edit}\nThat cannot run:\n{error}\nKeep to what they meant.") from None
    tell(ctx, edit)
    return plan
