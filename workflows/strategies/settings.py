"""Checks on what users pass to a strategy's constructor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from surefoot.definitions.tool import Tool
from surefoot.errors import UsageError


def check_counts(strategy: object, **least: int) -> None:
    for name, minimum in least.items():
        count = getattr(strategy, name)
        if type(count) is not int or count < minimum:
            raise refusal(strategy, name, f"a whole number, {minimum} or more, not {count!r}")


def check_tool(
    strategy: object, name: str, *, takes: Sequence[str], may_take: Sequence[str] = ()
) -> None:
    """The setting must be a tool that can be called with these arguments."""
    given = getattr(strategy, name)
    wanted = f"a @tool that takes {' and '.join(f'`{argument}`' for argument in takes)}"
    if not isinstance(given, Tool):
        raise refusal(strategy, name, f"{wanted}. Put @tool(effect=...) on the function")
    has, needs = given.parameters.get("properties", {}), given.parameters.get("required", ())
    if set(takes) - set(has) or set(needs) - {*takes, *may_take}:
        raise refusal(strategy, name, f"{wanted}, and {given.name} takes ({', '.join(has)})")


def check_reads(
    strategy: object, name: str, *, takes: Sequence[str], may_take: Sequence[str]
) -> None:
    """A search calls the tool on paths that it will abandon, so it must change nothing."""
    check_tool(strategy, name, takes=takes, may_take=may_take)
    if getattr(strategy, name).effect != "read":
        raise refusal(strategy, name, 'a tool with effect="read": it runs on abandoned paths too')


def check_numbers(strategy: object, *names: str) -> None:
    for name in names:
        number = getattr(strategy, name)
        if type(number) not in (int, float) or not math.isfinite(number):
            raise refusal(strategy, name, f"a number, not {number!r}")


def fitting(tool: Tool[..., Any], **offered: Any) -> dict[str, Any]:
    """Those of the offered arguments that the tool takes."""
    return {k: v for k, v in offered.items() if k in tool.parameters.get("properties", ())}


def refusal(strategy: object, name: str, wanted: str) -> UsageError:
    return UsageError(f"{type(strategy).__name__}({name}=) takes {wanted}.")


def settle(strategy: object, **values: object) -> None:
    """Store the normal form of settings in a frozen dataclass."""
    for name, value in values.items():
        object.__setattr__(strategy, name, value)
