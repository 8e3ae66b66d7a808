"""Definitions as a run records them at its start, so that a deploy cannot change its course."""

from __future__ import annotations

from datetime import timedelta
from typing import Literal

from surefoot.records.base import Json, JsonObject, Record
from surefoot.records.models import Model, ToolSchema

Effect = Literal["read", "idempotent", "write", "irreversible"]
EFFECTS: tuple[Effect, ...] = ("read", "idempotent", "write", "irreversible")
"""From the weakest to the strongest."""

GuardrailKind = Literal["input", "output", "tool"]


def handoff_tool_name(agent: str) -> str:
    return f"transfer_to_{agent}"


class ToolSpec(ToolSchema):
    effect: Effect
    timeout: timedelta
    retries: int
    retry_for: timedelta | None = None
    has_approval: bool = False
    has_undo: bool = False
    has_reconcile: bool = False
    polls: bool = False
    local: bool = False
    task_queue: str | None = None
    delegated: bool = False
    """Whether the tool is the sub-agent or flow of this name."""
    aliased: bool = False
    """Whether its activity type has a prefix, since a user's own activity may have its name."""
    toolset: str | None = None
    """The MCP server that it is a tool of."""
    grounded: tuple[str, ...] = ()
    untrusted: bool = False

    @property
    def once(self) -> bool:
        """Whether a call must never be repeated."""
        return self.effect in ("write", "irreversible")


class TargetSpec(Record):
    """An agent or a flow."""

    name: str
    kind: Literal["agent", "flow"]
    limits: JsonObject = {}
    """The limits that it sets itself."""
    tools: tuple[ToolSpec, ...] = ()
    """What an agent offers its model."""
    helpers: tuple[ToolSpec, ...] = ()
    """What code calls: a flow's tools, a strategy's checks, an `on_request` tool."""
    on_request: str | None = None
    model: Model | None = None
    instructions: str = ""
    output_schema: JsonObject | None = None
    strategy: Json = None
    strategy_limits: JsonObject = {}
    hooks: tuple[str, ...] = ()
    undo_on_stop: bool = False
    handoffs: tuple[str, ...] = ()
    guardrails: tuple[str, ...] = ()
    """The kinds that it has."""
    unprepared: bool = False
    """Whether it has a `prepare` function, whose result is not yet part of this record."""
    module: str | None = None
    """Where an agent is defined, for `surefoot freeze`."""

    @property
    def handoff_tools(self) -> dict[str, str]:
        """By the name of each of its tools that is a handoff: the agent that takes over."""
        return {handoff_tool_name(agent): agent for agent in self.handoffs}
