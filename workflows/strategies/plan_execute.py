"""Plan-and-Solve (arXiv 2305.04091): plan once, run the plan as a graph, replan if it breaks."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Final

from surefoot.definitions.agent import as_model
from surefoot.definitions.context import Context
from surefoot.definitions.parameters import signature_of
from surefoot.definitions.tool import Tool
from surefoot.errors import GaveUp, ModelError, Rejected, ToolError
from surefoot.records.base import Json, call_text, canonical, digest, to_json
from surefoot.records.messages import Message
from surefoot.records.models import Model
from surefoot.records.plans import PlanStep
from surefoot.workflows.plans import planning
from surefoot.workflows.plans.executor import Executor, Work
from surefoot.workflows.plans.planning import REPLAN_PROMPT, answer, make_plan, tell
from surefoot.workflows.plans.review import review_tool, reviewed
from surefoot.workflows.strategies.react import ReAct
from surefoot.workflows.strategies.settings import check_counts, check_tool, refusal, settle

_PLAN_PROMPT: Final = f"""{planning.PLAN_PROMPT}
Where a step takes judgement, write it as {{"id": "c", "task": "Judge {{{{a}}}} by {{{{b}}}}"}}.
A model with the same tools does it and replies in text, or in JSON if the task asks for that. \
Prefer tool steps: they cost no model call."""

_STEP_PROMPT: Final = (
    "You are doing one step of a plan for the task above. Do this step and no other, and reply "
    "with its result alone. If it cannot be done, reply with FAILED: and the reason."
)


@dataclass
class _Progress:
    opening: list[Message]
    work: Work = field(default_factory=Work)
    replans: int = 0


@dataclass(frozen=True, kw_only=True)
class PlanExecute:
    """The agent's model plans and writes the answer. Finished steps never run again.

    Args:
        executor: The model for `task` steps. The agent's, unless given.
        max_replans: How many more plans may follow the first.
        replan_when: Takes each finished `step` and its `result`, as JSON. If it returns true, or
            a reason, no further step starts and the planner is asked again. It may do I/O.
        review: Has a person approve or edit each plan before it runs.
    """

    executor: str | Model | None = None
    max_replans: int = 2
    replan_when: Callable[[PlanStep, Any], object] | None = None
    review: bool | Tool[..., Any] = False
    plan_prompt: str = _PLAN_PROMPT
    step_prompt: str = _STEP_PROMPT
    answer_prompt: str = planning.ANSWER_PROMPT

    async def solve(self, ctx: Context, task: str) -> Any:
        if not ctx.support.resumed:
            ctx.transcript.append(Message.user(task))
        progress = ctx.support.progress(_Progress(opening=[*ctx.transcript]))
        work, do_task = progress.work, partial(self._do, ctx, progress.opening)
        executor = Executor(ctx, work, do_task, partial(self._watch, ctx))
        while True:
            plan = work.under_way or await make_plan(
                ctx, self.plan_prompt, tasks=True, finished=work.finished
            )
            try:
                if isinstance(self.review, Tool) and plan.steps and not work.under_way:
                    plan = await reviewed(ctx, plan, self.review, work.finished)
            except Rejected as error:
                outcome, trouble = None, str(error)
                tell(ctx, trouble)
            else:
                outcome = await executor.run(plan)
                tell(ctx, outcome.describe())
                rethink = ctx.steered or (outcome.stale and progress.replans < self.max_replans)
                if outcome.complete and not rethink:
                    return await answer(ctx, self.answer_prompt)
                # A plan that gave way to a person's message is no setback.
                trouble = outcome.trouble() if outcome.setbacks else ""
            progress.replans += bool(trouble)
            if progress.replans > self.max_replans:
                raise GaveUp(f"No replans are left. {trouble}", reason="plan_failed")
            if outcome:
                await executor.gate(plan, outcome)
            else:
                await ctx.support.gate_setbacks(
                    {digest(canonical(to_json(plan))): f"its plan: {trouble}"}
                )
            tell(ctx, REPLAN_PROMPT)
            await ctx.support.checkpoint()

    async def _do(self, ctx: Context, opening: list[Message], id: str, brief: str) -> str:
        step = ctx.derive(id, model=self.executor, output=str, transcript=opening)
        try:
            result: str = await ReAct().solve(step, f"{self.step_prompt}\n\nThe step: {brief}")
        except ModelError as error:
            if error.kind not in ("context_length", "refused", "invalid_output"):
                raise
            result = f"FAILED: {error}"
        if not result.lstrip().startswith("FAILED:"):
            return result
        made = [
            call_text(c.name, c.args)
            for m in step.transcript
            if m not in opening
            for c in m.tool_calls
        ]
        calls = f" It had called {', '.join(made)}." if made else ""
        raise ToolError(result.strip().removeprefix("FAILED:").strip() + calls)

    async def _watch(self, ctx: Context, step: PlanStep, result: Json) -> str | None:
        if not isinstance(self.replan_when, Tool):
            return None
        try:
            change = await ctx.call(
                self.replan_when, step=step.model_dump(mode="json"), result=result
            )
        except ToolError as error:
            return f"it could not be checked ({error})"
        return "something has changed" if change is True else str(change) if change else None

    def __post_init__(self) -> None:
        check_counts(self, max_replans=0)
        settle(self, executor=as_model(self.executor))
        if self.review is True:
            settle(self, review=review_tool())
        elif self.review is not False:
            check_tool(self, "review", takes=["steps"])
        if isinstance(self.replan_when, Tool):
            check_tool(self, "replan_when", takes=["step", "result"])
        elif self.replan_when is not None:
            settle(self, replan_when=self._as_tool(self.replan_when))

    def _as_tool(self, predicate: Callable[[PlanStep, Any], object]) -> Tool[..., Any]:
        """In a tool it is not replayed, so it can do I/O and change while runs are open."""
        try:
            signature_of(predicate).bind("step", "result")
        except TypeError:
            raise refusal(self, "replan_when", "a function of (step, result)") from None

        async def replan_when(step: Json, result: Json) -> str | bool:
            said = await asyncio.to_thread(predicate, PlanStep.model_validate(step), result)
            said = await said if inspect.isawaitable(said) else said
            return said if isinstance(said, str) else bool(said)

        return Tool.from_schema(
            "replan_when",
            "Whether a step's result makes the rest of the plan stale.",
            {"type": "object", "properties": {"step": {"type": "object"}, "result": {}}},
            replan_when,
            effect="read",
            local=True,
        )
