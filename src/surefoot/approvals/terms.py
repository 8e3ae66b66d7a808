"""Who may decide about a call, how many must, and what they may edit, by today's policy."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from surefoot.definitions.approval import (
    Approval,
    Approvers,
    check_approvers,
    check_enough,
    check_quorum,
    joined,
)
from surefoot.definitions.tool_definition import ToolContext, ToolDefinition
from surefoot.errors import UsageError
from surefoot.records.base import JsonObject, Record

logger = logging.getLogger("surefoot")

PATIENCE = 30
"""For how many seconds a policy's function may run."""


class Terms(Record):
    """Whose approvals a call needs. Each field is one of `Request` too."""

    quorum: int = 1
    approvers: tuple[str, ...] | None = None
    signed: bool = False
    editable: bool | tuple[str, ...] = True
    tiered: bool = False
    escalates_to: tuple[str, ...] = ()
    escalated: bool = False


@dataclass(frozen=True)
class Panel:
    """The people who may decide about one set of arguments."""

    first: Approvers | None = None
    later: Approvers = ()
    """Those that the request escalates to."""

    def members(self, *, escalated: bool) -> Approvers | None:
        return joined(self.first, self.later) if escalated else self.first


@dataclass(frozen=True)
class Policy:
    """A tool's `Approval`. Its methods raise `UsageError` if one of the user's functions fails."""

    tool: ToolDefinition
    context: ToolContext

    @property
    def approval(self) -> Approval:
        return self.tool.approval or Approval()

    @property
    def editable(self) -> bool | tuple[str, ...]:
        editable = self.approval.editable
        return editable if isinstance(editable, bool) else tuple(sorted(editable)) or False

    async def panel(self, values: JsonObject) -> Panel:
        approval, what = self.approval, "Who may approve"
        first = await self._value("approvers", approval.approvers, values, check_approvers, what)
        later = approval.escalate.approvers if approval.escalate else ()
        later = await self._value("escalate", later, values, check_approvers, what)
        joined(first, later)  # A mix of keys and bare names must not wait to be noticed.
        return Panel(first, later)

    async def quorum(self, values: JsonObject) -> int:
        what = "How many must approve"
        return int(await self._value("quorum", self.approval.quorum, values, check_quorum, what))

    async def to_approve(self, values: JsonObject, panel: Panel, *, escalated: bool) -> Terms:
        quorum = await self.quorum(values)
        check_enough(panel.members(escalated=True), quorum)
        return self._terms(panel, quorum, escalated=escalated)

    async def to_show(self, values: JsonObject) -> Terms:
        """What is known of the terms. They bind nobody, since each decision is judged anew."""
        panel, quorum = Panel(), 1
        with suppress(UsageError):
            panel = await self.panel(values)
        with suppress(UsageError):
            quorum = await self.quorum(values)
        return self._terms(panel, quorum, escalated=False)

    def _terms(self, panel: Panel, quorum: int, *, escalated: bool) -> Terms:
        members = panel.members(escalated=escalated)
        return Terms(
            quorum=quorum,
            approvers=None if members is None else tuple(sorted(members)),
            signed=isinstance(members, Mapping),
            editable=self.editable,
            tiered=callable(self.approval.quorum),
            escalates_to=tuple(sorted(panel.later)),
            escalated=escalated,
        )

    async def _value(
        self, role: str, given: Any, values: JsonObject, check: Callable[[Any], None], what: str
    ) -> Any:
        if not callable(given):
            return given
        try:
            found = await asyncio.wait_for(
                self.tool.callbacks[role](self.context, values), PATIENCE
            )
            check(found)
        except Exception as error:
            logger.warning("`%s` of %s raised", role, self.tool.spec.name, exc_info=True)
            raise UsageError(
                f"{what} could not be found out: `{role}` of {self.tool.spec.name} raised "
                f"{error!r}. Try again, deploy a fix, or cancel the run."
            ) from None
        return found
