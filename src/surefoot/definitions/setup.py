"""What `prepare` makes of an agent for one caller."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from surefoot.definitions.target import BaseTarget, check_limits
from surefoot.definitions.tool import Tool
from surefoot.definitions.toolsets import Toolset
from surefoot.errors import UsageError
from surefoot.records.limits import Limits
from surefoot.records.models import Model


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What an agent's `prepare` returns. `None` leaves a thing as the agent declares it."""

    model: str | Model | None = None
    instructions: str | None = None
    tools: Sequence[Tool[..., Any] | BaseTarget | Toolset | str] | None = None
    """Some of those that the agent declares, or their names."""
    limits: Limits | None = None
    """Only the fields that are set override the agent's."""

    def __post_init__(self) -> None:
        check_limits(self.limits, "a Setup")
        if not isinstance(self.model, str | Model | None):
            raise UsageError("Setup(model=) takes a name or a surefoot.Model.")
        if not isinstance(self.instructions, str | None):
            raise UsageError("The instructions of a Setup must be a string.")
        if not isinstance(self.tools, list | tuple | None) or not all(
            isinstance(each, Tool | BaseTarget | Toolset | str) for each in self.tools or ()
        ):
            raise UsageError("Setup(tools=) takes a list of the agent's tools, or of their names.")


Prepare: TypeAlias = Callable[[Any], Setup | Awaitable[Setup | None] | None]
"""It takes the run's caller, which is `None` if the run has none."""
