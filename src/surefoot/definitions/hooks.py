"""Places to put policy into an agent's loop."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from surefoot.definitions.context import Context
from surefoot.definitions.target import BaseTarget
from surefoot.definitions.tool import Tool
from surefoot.definitions.toolsets import Toolset
from surefoot.records.messages import Message, ToolCall
from surefoot.records.models import Model

T = TypeVar("T")
MaybeAsync: TypeAlias = T | Awaitable[T]


@dataclass(frozen=True, kw_only=True)
class NextTurn:
    """What changes from the next turn on. `None` leaves a thing as it is."""

    model: str | Model | None = None
    tools: Sequence[Tool[..., Any] | BaseTarget | Toolset] | None = None
    instructions: str | None = None


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """They run in this order, and are replayed like a flow. Calls that a hook makes skip hooks."""

    transform_context: Callable[[Context, list[Message]], MaybeAsync[Sequence[Message]]] | None = (
        None
    )
    """Returns what this one model call sees. The transcript stays as it is."""
    before_tool: Callable[[Context, ToolCall], MaybeAsync[str | None]] | None = None
    """Sees the validated call before anyone is asked about it. Returns a reason to block it."""
    after_tool: Callable[[Context, ToolCall, Any], MaybeAsync[Any]] | None = None
    """Sees the result of a call that succeeded. Returns another, or `None` to keep it."""
    prepare_next_turn: Callable[[Context, list[Message]], MaybeAsync[NextTurn | None]] | None = None
    """Sees the transcript once a turn's calls are done, and may change the turns that follow."""
    should_stop_after_turn: Callable[[Context, list[Message]], MaybeAsync[bool]] | None = None
    """Returns true to stop the agent, with the `stop_reason` `"hook"`."""
