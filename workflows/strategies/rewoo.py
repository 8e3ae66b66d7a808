"""ReWOO (arXiv 2305.18323): plan every call without seeing a result, make them, then solve."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from surefoot.definitions.context import Context
from surefoot.errors import GaveUp
from surefoot.records.messages import Message
from surefoot.workflows.plans import planning
from surefoot.workflows.plans.executor import Executor, Work
from surefoot.workflows.plans.planning import REPLAN_PROMPT, answer, make_plan, tell
from surefoot.workflows.strategies.settings import check_counts


@dataclass
class _Progress:
    work: Work = field(default_factory=Work)
    repairs: int = 0


@dataclass(frozen=True, kw_only=True)
class ReWOO:
    """Two model calls when nothing fails, however many tools the task takes.

    Args:
        max_repairs: How many more plans may follow one in which a step failed.
    """

    max_repairs: int = 1
    plan_prompt: str = planning.PLAN_PROMPT
    answer_prompt: str = planning.ANSWER_PROMPT

    async def solve(self, ctx: Context, task: str) -> Any:
        if not ctx.support.resumed:
            ctx.transcript.append(Message.user(task))
        progress = ctx.support.progress(_Progress())
        work, executor = progress.work, Executor(ctx, progress.work)
        while True:
            plan = work.under_way or await make_plan(
                ctx, self.plan_prompt, tasks=False, finished=work.finished
            )
            outcome = await executor.run(plan)
            tell(ctx, outcome.describe())
            if outcome.complete and not ctx.steered:
                return await answer(ctx, self.answer_prompt)
            # A plan that gave way to a person's message has no setbacks, and needs no repair.
            progress.repairs += bool(outcome.setbacks)
            if progress.repairs > self.max_repairs:
                raise GaveUp(f"No repairs are left. {outcome.trouble()}", reason="plan_failed")
            await executor.gate(plan, outcome)
            tell(ctx, REPLAN_PROMPT)
            await ctx.support.checkpoint()

    def __post_init__(self) -> None:
        check_counts(self, max_repairs=0)
