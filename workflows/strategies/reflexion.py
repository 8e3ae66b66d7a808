"""Reflexion (arXiv 2303.11366): turn a failed trial into a lesson, and start afresh with it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from surefoot.definitions.agent import Strategy
from surefoot.definitions.context import Context
from surefoot.errors import GaveUp
from surefoot.records.base import call_text, to_text
from surefoot.records.excerpts import excerpt
from surefoot.records.limits import Limits
from surefoot.records.messages import Message
from surefoot.records.notes import Draft, Lesson
from surefoot.records.results import Write
from surefoot.records.transcript_text import transcript_text
from surefoot.records.verdict import Verdict
from surefoot.workflows.strategies.checks import REFLECT_PROMPT, Judged, none_passed, note_draft
from surefoot.workflows.strategies.react import ReAct
from surefoot.workflows.strategies.settings import check_counts, refusal


class _TrialFailed(Exception):
    """Ends a trial's `undoing` block abnormally."""


@dataclass
class _Progress:
    drafts: list[Draft] = field(default_factory=list)
    lessons: list[str] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Reflexion(Judged):
    """Each trial starts from a fresh transcript. A failed one's calls are undone, if they can be.

    Args:
        check: A tool that takes `output`, and `task` if it likes, and returns a `Verdict`. It
            can be left out if `inner` has a check or a critic of its own.
        critic: A second model that judges each trial's output, or `"self"`.
        inner: The strategy of one trial. If it gives up, the trial has failed.
        max_trials: How many trials run before the run stops with `"check_failed"`.
        memory: How many of the latest lessons a trial is given.
    """

    inner: Strategy = field(default_factory=ReAct)
    max_trials: int = 3
    memory: int = 3
    reflect_prompt: str = REFLECT_PROMPT

    async def solve(self, ctx: Context, task: str) -> Any:
        progress = ctx.support.progress(_Progress())
        drafts, lessons, writes = progress.drafts, progress.lessons, progress.writes
        for number in range(len(drafts) + 1, self.max_trials + 1):
            await ctx.support.checkpoint()
            trial = ctx.support.nest(
                ctx.derive(f"trial {number}", transcript=ctx.transcript), self.inner
            )
            brief = _brief(task, lessons[-self.memory :], writes)
            with suppress(_TrialFailed):
                async with trial.undoing() as made:
                    output, verdict = await self._try(ctx, trial, task, brief)
                    drafts.append(note_draft(ctx, number, output, verdict))
                    if not verdict.passed:
                        raise _TrialFailed
                return output
            writes += made
            if number < self.max_trials:
                lessons.append(await self._reflect(ctx, trial, brief, drafts[-1]))
        raise none_passed(drafts)

    async def _try(
        self, ctx: Context, trial: Context, task: str, brief: str
    ) -> tuple[Any, Verdict]:
        try:
            output = await self.inner.solve(trial, brief)
        except GaveUp as error:
            if error.reason in ("rejected", "hook"):  # These were told to stop. They did not fail.
                raise
            return None, Verdict(False, str(error))
        return output, await self._judge(trial, ctx.transcript, task, output)

    async def _reflect(self, ctx: Context, trial: Context, brief: str, draft: Draft) -> str:
        attempt = transcript_text(
            [m for m in trial.transcript if m not in ctx.transcript], 40_000
        ) or (f"{brief}\n\nThe output: {excerpt(to_text(draft.output), 20_000)}")
        request = f"{self.reflect_prompt}\n\n{attempt}\n\nWhy it did not pass:\n{draft.feedback}"
        reply = await ctx.turn([*ctx.transcript, Message.user(request)])
        ctx.note(Lesson.kind, Lesson(number=draft.number, text=reply.text))
        return reply.text

    @property
    def default_limits(self) -> Limits:
        """What the inner strategy may take in each trial, and a critique and a lesson besides."""
        one: Limits = getattr(self.inner, "default_limits", None) or Limits()
        return one.model_copy(update={"max_turns": self.max_trials * (one.max_turns + 2)})

    def __post_init__(self) -> None:
        if isinstance(self.inner, type) or not hasattr(self.inner, "solve"):
            raise refusal(self, "inner", "a strategy, such as ReAct(), with the parentheses")
        judged = getattr(self.inner, "check", None) or getattr(self.inner, "critic", None)
        self._settle_signal(needed=not judged)
        check_counts(self, max_trials=1, memory=1)


def _brief(task: str, lessons: list[str], writes: list[Write]) -> str:
    standing = [
        call_text(write.tool, write.args, 400) + " (outcome unknown)" * (write.state == "unknown")
        for write in writes
        if write.state in ("stands", "unknown", "undo_failed")
    ]
    lists = {
        "Lessons from earlier attempts:": lessons,
        "Those attempts made these calls, which were not undone. Do not repeat them:": standing,
    }
    parts = ["\n- ".join([heading, *items]) for heading, items in lists.items() if items]
    return "\n\n".join([task, *parts])
