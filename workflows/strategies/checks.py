"""The outside signal: a check that runs, or a second model that reads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final

from pydantic import ValidationError

from surefoot.definitions.agent import as_model, as_tool
from surefoot.definitions.context import Context
from surefoot.definitions.flow import Flow
from surefoot.definitions.tool import Tool
from surefoot.errors import GaveUp, UsageError
from surefoot.records.base import one_line, to_json, to_text
from surefoot.records.excerpts import excerpt
from surefoot.records.messages import Message
from surefoot.records.models import Model
from surefoot.records.notes import Draft
from surefoot.records.verdict import Verdict
from surefoot.workflows.strategies.settings import check_tool, fitting, settle

_FEEDBACK: Final = 8_000

REFLECT_PROMPT: Final = (
    "Below is a failed attempt at a task. In a few sentences, say why it failed and what to do "
    "differently. Whoever tries next will read your words and will not see the attempt."
)
CRITIC_PROMPT: Final = (
    "You review someone else's answer to a task. Pass it only if it is correct and complete. "
    "Otherwise name each fault, where it is, and how to put it right."
)


@dataclass(frozen=True, kw_only=True)
class Judged:
    """The settings that `SelfRefine` and `Reflexion` share. With both, a draft must pass both."""

    check: Tool[..., Any] | Flow[..., Any] | None = None
    critic: str | Model | None = None
    critic_prompt: str = CRITIC_PROMPT

    async def _judge(
        self, ctx: Context, opening: Sequence[Message], task: str, output: Any
    ) -> Verdict:
        verdict = Verdict(True)
        if isinstance(self.check, Tool):
            verdict = await run_check(ctx, self.check, output, task=task)
        if verdict.passed and self.critic:
            case = f"The task:\n{task}\n\nThe answer:\n{to_text(to_json(output))}"
            rules = ctx.agent.instructions or "(none)"
            reply = await ctx.derive("critic").turn(
                [*opening, Message.user(case)],
                instructions=f"{self.critic_prompt}\n\nIts author's instructions: {rules}",
                output=Verdict,
                model=None if self.critic == "self" else self.critic,
            )
            verdict = reply.output
        return verdict

    def _settle_signal(self, *, needed: bool = True) -> None:
        if needed and self.check is None and self.critic is None:
            raise UsageError(
                f"{type(self).__name__} needs an outside signal, because a model that only rereads "
                "its own answer learns nothing new. Give check= a tool that takes `output` and "
                'returns a Verdict, or critic= a second model. critic="self" overrides this.'
            )
        if isinstance(self.check, Flow):
            settle(self, check=as_tool(self.check))
        if self.check is not None:
            check_tool(self, "check", takes=["output"], may_take=["task"])
        if self.critic != "self":
            settle(self, critic=as_model(self.critic))


async def run_check(ctx: Context, check: Tool[..., Any], output: Any, **offered: Any) -> Verdict:
    said = to_json(await ctx.call(check, output=to_json(output), **fitting(check, **offered)))
    try:
        return Verdict(said) if isinstance(said, bool) else Verdict.model_validate(said)
    except ValidationError:
        raise UsageError(
            f"The check {check.name} returned {one_line(to_text(said), 80)}. "
            "Return surefoot.Verdict(passed, feedback)."
        ) from None


def note_draft(ctx: Context, number: int, output: Any, verdict: Verdict) -> Draft:
    draft = Draft(
        number=number,
        output=to_json(output),
        passed=verdict.passed,
        feedback=excerpt(verdict.feedback, _FEEDBACK),
        score=verdict.score,
    )
    ctx.note(Draft.kind, draft)
    return draft


def none_passed(drafts: Sequence[Draft]) -> GaveUp:
    """What a person needs in order to take over. Without scores, the latest draft is the best."""
    written = [draft for draft in drafts if draft.output is not None] or drafts
    best = max(written, key=lambda draft: (draft.score is not None, draft.score or 0, draft.number))
    parts = [f"No draft passed the check ({len(drafts)} tried)."]
    if best.output is not None:
        parts.append(
            f"The best draft (number {best.number}):\n{excerpt(to_text(best.output), _FEEDBACK)}"
        )
    if best is not drafts[-1]:
        parts.append(f"Its feedback:\n{best.feedback}")
    parts.append(f"The last feedback:\n{drafts[-1].feedback or '(none)'}")
    return GaveUp("\n\n".join(parts), reason="check_failed")
