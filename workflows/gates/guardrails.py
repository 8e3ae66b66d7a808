"""Running the guardrails that cover a context."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from surefoot.definitions.context import Context
from surefoot.definitions.guardrails import functions_of
from surefoot.definitions.strategy_settings import Unreplayable
from surefoot.records.base import one_line, valid_text
from surefoot.records.messages import Message, ToolCall
from surefoot.records.specs import GuardrailKind

if TYPE_CHECKING:
    from surefoot.workflows.runtime.scope import Scope

_LONGEST_REASON = 2_000

MakeContext = Callable[["Scope"], Context]


@dataclass(eq=False)
class Guard:
    """The guardrails of one agent or flow."""

    scope: Scope
    """Where their own calls are made: under the guards outside this one, and no others."""
    messages_checked: int | None = None
    """How many of those sent to the run. `None` if its task is no text, as a message is."""
    _checking: asyncio.Lock = field(default_factory=asyncio.Lock)

    def has(self, kind: GuardrailKind) -> bool:
        return kind in self.scope.spec.guardrails

    async def objection(self, kind: GuardrailKind, value: Any, context: MakeContext) -> str | None:
        """The reason of the first of its functions that blocks."""
        if not self.has(kind):
            return None
        try:
            for function in functions_of(self.scope.today.guardrails, kind):
                said = function(context(self.scope), value)
                if reason := await said if inspect.isawaitable(said) else said:
                    return _worded(reason)
        except Unreplayable as error:
            self.scope.run.lifecycle.stall_with(error)
        except Exception as error:
            return _worded(f"It raised {type(error).__name__}: {error}")
        return None

    async def enforce(
        self, kind: GuardrailKind, what: str, value: Any, context: MakeContext
    ) -> None:
        """Stop the run unless the value passes."""
        if reason := await self.objection(kind, value, context):
            why = f"A guardrail of {self.scope.spec.name} blocked {what}: {reason}"
            self.scope.run.lifecycle.stop("guardrail", why)

    @property
    def is_behind(self) -> bool:
        checked, sent = self.messages_checked, self.scope.run.sent.texts
        return self.has("input") and checked is not None and checked < len(sent)

    async def catch_up(self, context: MakeContext) -> None:
        async with self._checking:
            while self.is_behind:
                assert self.messages_checked is not None
                text = self.scope.run.sent.texts[self.messages_checked]
                await self.enforce("input", "a message", text, context)
                self.messages_checked += 1


async def check_messages(guards: Sequence[Guard], context: MakeContext) -> None:
    """Returns with every message checked, also one that came during a check."""
    while behind := next((guard for guard in guards if guard.is_behind), None):
        await behind.catch_up(context)


async def objection_to(
    call: Callable[[], ToolCall], guards: Sequence[Guard], context: MakeContext
) -> str | None:
    for guard in guards:
        if reason := await guard.objection("tool", call(), context):
            return reason
    return None


def without_task(messages: Sequence[Message], task_at: int) -> list[Message]:
    """A transcript for later runs, whose models must not read a task that did not pass."""
    before, own = list(messages[:task_at]), list(messages[task_at:])
    if before and before[-1].role == "user" and not before[-1].content:
        del before[-1]  # The task's attachments.
    task = next((index for index, message in enumerate(own) if message.role == "user"), 0)
    own[task : task + 1] = [Message.user("[A guardrail withheld this message.]")]
    return [*before, *own]


def without_answer(messages: Sequence[Message], task_at: int) -> list[Message]:
    """Likewise, without the output and its drafts."""
    withheld = Message.assistant("[A guardrail withheld this reply.]")
    own = (
        withheld if m.role == "assistant" and not m.tool_calls else m for m in messages[task_at:]
    )
    return [*messages[:task_at], *own]


def _worded(reason: object) -> str:
    if reason is True:
        return "It returned True. A guardrail returns a reason to block, or None to allow."
    return one_line(valid_text(str(reason)), _LONGEST_REASON)
