"""What agents and flows have in common. Tools and `Context` know them only by this."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from surefoot.definitions.signatures import Signature
from surefoot.errors import UsageError
from surefoot.records.limits import Limits


@dataclass(frozen=True)
class TargetDefinition:
    signature: Signature
    function: Callable[..., Awaitable[Any]] | None = None
    """A flow's body."""
    listed: tuple[object, ...] = ()
    """The `tools` that it keeps no attribute for: all of a flow's, the toolsets of an agent."""
    module: str | None = None
    """Where an agent is defined."""


class BaseTarget:
    name: str
    limits: Limits
    definition: TargetDefinition
    """For Surefoot's own use. It is no part of the public API."""


def check_limits(limits: object, name: str) -> None:
    if not isinstance(limits, Limits | None):
        raise UsageError(f"The limits of {name} must be a Limits(...), not {limits!r}.")
