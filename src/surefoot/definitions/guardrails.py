"""Checks that cover everything under an agent or a flow."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, get_args

from surefoot.definitions.context import Context
from surefoot.errors import UsageError
from surefoot.records.messages import ToolCall
from surefoot.records.specs import GuardrailKind

T = TypeVar("T")
Guardrail: TypeAlias = Callable[[Context, T], str | Awaitable[str | None] | None]


@dataclass(frozen=True, kw_only=True)
class Guardrails:
    """Each is a function or a list of them. It returns a reason to block, or `None`.

    One that raises blocks. They are replayed like a flow, so their I/O goes through `ctx`.
    """

    input: Guardrail[Any] | Sequence[Guardrail[Any]] | None = None
    """Sees the task, and each message sent to the run, before a model does."""
    output: Guardrail[Any] | Sequence[Guardrail[Any]] | None = None
    """Sees the output. With one, the run's events carry no text of any model."""
    tool: Guardrail[ToolCall] | Sequence[Guardrail[ToolCall]] | None = None
    """Sees each validated call, also of sub-agents and child runs, before anyone is asked."""

    def __post_init__(self) -> None:
        for kind in get_args(GuardrailKind):
            if not all(map(callable, functions_of(self, kind))):
                raise UsageError(
                    f"Guardrails({kind}=) takes a function of `ctx` and what it checks, or a list "
                    "of such functions."
                )


def functions_of(guardrails: Guardrails, *kinds: GuardrailKind) -> list[Guardrail[Any]]:
    """Those of these kinds, or of all."""
    found: list[Guardrail[Any]] = []
    for given in (getattr(guardrails, kind) for kind in kinds or get_args(GuardrailKind)):
        found += given if isinstance(given, list | tuple) else [] if given is None else [given]
    return found


def kinds_of(guardrails: Guardrails) -> tuple[GuardrailKind, ...]:
    return tuple(kind for kind in get_args(GuardrailKind) if functions_of(guardrails, kind))


def as_guardrails(given: object, owner: str) -> Guardrails:
    if not isinstance(given, Guardrails | None):
        raise UsageError(f"The guardrails of {owner} must be a Guardrails(...), not {given!r}.")
    return given or Guardrails()
