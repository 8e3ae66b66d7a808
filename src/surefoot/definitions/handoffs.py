"""Handoffs, as a model is offered them: one tool for each agent that may take over."""

from __future__ import annotations

from typing import Any

from surefoot.definitions.agent import Agent, Target
from surefoot.definitions.tool import Tool
from surefoot.errors import UsageError
from surefoot.records.base import one_line
from surefoot.records.specs import handoff_tool_name


def handoff_tool(giver: Agent[Any], name: str, receiver: Target | None) -> Tool[..., Any]:
    """An ordinary tool, so gates, hooks, guardrails and forks need know nothing of handoffs."""
    if not isinstance(receiver, Agent):
        raise UsageError(
            f"{giver.name} hands off to {name!r}, and no agent of that name is served with it. "
            "Check the name, and serve both."
        )
    if _output_of(receiver) != _output_of(giver):
        raise UsageError(
            f"{giver.name} hands off to {name}, so either may give the run's output. Give both "
            f"the same output=, such as a union, or list {name} in tools= instead."
        )

    async def transfer(**_: object) -> str:
        return f"The conversation is now with {name}."

    about = receiver.description or one_line(receiver.instructions, 300)
    return Tool.from_schema(
        handoff_tool_name(name),
        f"Hand the conversation to {name}, which answers from then on. {about}".strip(),
        {"type": "object", "properties": {}},
        transfer,
        effect="read",
        local=True,
    )


def _output_of(agent: Agent[Any]) -> object:
    return agent.definition.signature.returns.schema
