"""Self-Refine (arXiv 2303.17651): draft, hear what is wrong, revise."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Final

from surefoot.definitions.context import Context
from surefoot.records.messages import Message
from surefoot.records.notes import Draft
from surefoot.workflows.strategies.checks import Judged, none_passed, note_draft
from surefoot.workflows.strategies.settings import check_counts
from surefoot.workflows.strategies.tool_loop import act_until_answer

_REVISE_PROMPT: Final = (
    "That draft did not pass. Write it again, whole, so that it meets the feedback below and "
    "repeats no earlier mistake."
)


@dataclass
class _Progress:
    opening: list[Message]
    drafts: list[Draft] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class SelfRefine(Judged):
    """Returns the first draft that passes. Earlier drafts and their feedback stay in view.

    Args:
        check: A tool that takes `output`, and `task` if it likes, and returns a `Verdict`.
        critic: A second model that judges each draft, or `"self"`.
        max_rounds: How many drafts are written before the run stops with `"check_failed"`.
    """

    max_rounds: int = 3
    revise_prompt: str = _REVISE_PROMPT

    async def solve(self, ctx: Context, task: str) -> Any:
        progress = ctx.support.progress(_Progress(opening=[*ctx.transcript]))
        opening, drafts = progress.opening, progress.drafts
        if not ctx.support.resumed:
            ctx.transcript.append(Message.user(task))
        for number in range(len(drafts) + 1, self.max_rounds + 1):
            await ctx.support.checkpoint()
            output = await act_until_answer(ctx)
            draft = note_draft(ctx, number, output, await self._judge(ctx, opening, task, output))
            if draft.passed:
                return output
            drafts.append(draft)
            request = f"{self.revise_prompt}\n\n{draft.feedback}"
            ctx.transcript.append(Message.custom("feedback", content=request))
        raise none_passed(drafts)

    def __post_init__(self) -> None:
        self._settle_signal()
        check_counts(self, max_rounds=1)
