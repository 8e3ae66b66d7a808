"""Runs a plan as a graph: each step starts the moment its own inputs are ready."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Final

from surefoot.definitions.context import Context
from surefoot.errors import InDoubt, Rejected, SurefootError, ToolError
from surefoot.records.base import (
    Json,
    JsonObject,
    call_text,
    canonical,
    digest,
    one_line,
    to_json,
    to_text,
)
from surefoot.records.excerpts import excerpt
from surefoot.records.plans import Plan, PlanStep
from surefoot.workflows.plans.references import BadReference, fill, path_of, references, resolve
from surefoot.workflows.runtime.gather import gather_or_cancel

_ONE_RESULT: Final = 20_000
_ALL_RESULTS: Final = 120_000

DoTask = Callable[[str, str], Awaitable[str]]
"""Takes a task step's id and its text, and returns its result or raises `ToolError`."""
Watch = Callable[[PlanStep, Json], Awaitable[str | None]]
"""Sees each finished step and its result. Returns why the rest of the plan no longer holds."""


@dataclass
class Outcome:
    """What became of one plan."""

    results: dict[str, Json] = field(default_factory=dict)
    setbacks: dict[str, str] = field(default_factory=dict)
    """By step: why it failed, or why its result made the plan stale."""
    skipped: list[str] = field(default_factory=list)
    stale: bool = False

    @property
    def complete(self) -> bool:
        return not self.skipped and self.setbacks.keys() <= self.results.keys()

    def left_of(self, plan: Plan) -> list[PlanStep]:
        ended = {*self.results, *self.setbacks, *self.skipped}
        return [step for step in plan.steps if step.id not in ended]

    def trouble(self) -> str:
        lines = [f"Step {id} {what}" for id, what in self.setbacks.items()]
        return "\n".join(lines + [f"Not run: {', '.join(self.skipped)}."] * bool(self.skipped))

    def describe(self) -> str:
        """For the model that replans or answers."""
        room = min(_ONE_RESULT, _ALL_RESULTS // max(len(self.results), 1))
        lines = [f"{id}: {excerpt(to_text(result), room)}" for id, result in self.results.items()]
        results = "\n".join(["Results of the steps:", *lines]) if lines else "No step finished."
        return f"{results}\n\n{self.trouble()}".rstrip()


@dataclass
class Work:
    """What the plans of one task have done so far. A checkpoint stores it."""

    finished: dict[str, PlanStep] = field(default_factory=dict)
    results: dict[str, Json] = field(default_factory=dict)
    writes: dict[str, str] = field(default_factory=dict)
    """By call: the step that made it."""
    refusals: dict[str, str] = field(default_factory=dict)
    earlier_steps: list[PlanStep] = field(default_factory=list)
    earlier_writes: dict[str, str] = field(default_factory=dict)
    """`writes`, as it was when the latest plan began."""
    under_way: Plan | None = None
    outcome: Outcome = field(default_factory=Outcome)
    """That of the latest plan, so far."""


class Executor:
    """Runs the plans of one task in turn, and remembers what must not be done again."""

    def __init__(
        self, ctx: Context, work: Work, do_task: DoTask | None = None, watch: Watch | None = None
    ) -> None:
        self._ctx = ctx
        self._work = work
        self._do_task = do_task
        self._watch = watch

    async def run(self, plan: Plan) -> Outcome:
        """A failed step holds back what depends on it. A stale plan starts nothing more.

        After a checkpoint, pass the plan that is `under_way`.
        """
        ctx, work = self._ctx, self._work
        if not work.under_way:
            work.under_way, work.outcome, work.earlier_writes = plan, Outcome(), dict(work.writes)
            ctx.show_plan(Plan(steps=(*work.finished.values(), *plan.steps)))
            for id in work.finished:
                ctx.show_step(id, "done")
        outcome = work.outcome
        await self._advance(plan)
        while outcome.left_of(plan):
            await ctx.support.checkpoint()
            await self._advance(plan)
        work.under_way = None
        work.earlier_steps += plan.steps
        ids = [step.id for step in plan.steps]
        return Outcome(
            {id: outcome.results[id] for id in ids if id in outcome.results},
            {id: outcome.setbacks[id] for id in ids if id in outcome.setbacks},
            [id for id in ids if id in outcome.skipped],
            outcome.stale,
        )

    async def gate(self, plan: Plan, outcome: Outcome) -> None:
        """Put a plan's setbacks before the loop gate. Steps are alike whatever their ids."""
        polls = [tool.name for tool in self._ctx.agent.tools if tool.definition.spec.polls]
        setbacks: dict[str, str] = {}
        for step in plan.steps:
            if step.id not in outcome.setbacks or step.tool in polls:
                continue
            args, task = step.args, step.task or ""
            with suppress(BadReference):
                args, task = resolve(args, self._work.results), self._brief(step)
            # A step that made the plan stale has a result, and another result is news.
            key = digest(canonical([step.tool, args, task, outcome.results.get(step.id)]))
            what = call_text(step.tool, args) if step.tool else one_line(task, 120)
            setbacks[key] = f"{what}, which {one_line(outcome.setbacks[step.id], 400)}"
        await self._ctx.support.gate_setbacks(setbacks)

    async def _advance(self, plan: Plan) -> None:
        """Take the steps that are left, or some of them if a checkpoint is due.

        It pauses only when no step is running, so that none is held up by another's approval.
        """
        ctx, finished, outcome = self._ctx, self._work.finished, self._work.outcome
        steps = outcome.left_of(plan)
        ended = {step.id: asyncio.Event() for step in steps}
        running, moved, paused = 0, False, False

        async def take(step: PlanStep) -> None:
            nonlocal running, moved, paused
            for id in step.after:
                if id in ended:
                    await ended[id].wait()
            if paused or (moved and not running and ctx.support.checkpoint_due()):
                paused = True
            elif outcome.stale or ctx.steered or any(id not in finished for id in step.after):
                outcome.skipped.append(step.id)
                ctx.show_step(step.id, "skipped")
            else:
                running += 1
                await self._take(step, outcome)
                running, moved = running - 1, True
            ended[step.id].set()

        await gather_or_cancel(map(take, steps))

    async def _take(self, step: PlanStep, outcome: Outcome) -> None:
        self._ctx.show_step(step.id, "running")
        try:
            if step.tool:
                result = await self._call(step, step.tool)
            else:
                assert self._do_task
                result = await self._do_task(step.id, self._brief(step))
        except (BadReference, SurefootError) as error:
            # What else a task raises, such as a bad key or a hook's stop, no new plan can mend.
            if not (step.tool or isinstance(error, BadReference | ToolError)):
                raise
            how = "may or may not have taken effect" if isinstance(error, InDoubt) else "failed"
            outcome.setbacks[step.id] = f"{how}: {excerpt(str(error), 4_000)}"
            self._ctx.show_step(step.id, "failed")
            return
        self._work.finished[step.id] = step
        self._work.results[step.id] = outcome.results[step.id] = result
        self._ctx.show_step(step.id, "done")
        if self._watch and (change := await self._watch(step, result)):
            outcome.setbacks[step.id] = f"finished, and the plan no longer holds: {change}"
            outcome.stale = True

    async def _call(self, step: PlanStep, tool: str) -> Json:
        work = self._work
        args: JsonObject = resolve(step.args, work.results)
        call = canonical([tool, args])
        if call in work.refusals:
            raise Rejected(f"{call_text(tool, args)} was refused before. {work.refusals[call]}")
        # A planner that lists a finished write under a new id does not mean it twice. One that
        # planned it twice from the start does.
        if call in work.earlier_writes and not self._was_planned(step):
            return work.results[work.earlier_writes[call]]
        try:
            result = to_json(await self._ctx.derive(step.id).call(tool, **args))
        except Rejected as error:
            work.refusals[call] = str(error)
            raise
        if any(
            t.name == tool and t.effect in ("write", "irreversible") for t in self._ctx.agent.tools
        ):
            work.writes[call] = step.id
        return result

    def _was_planned(self, step: PlanStep) -> bool:
        earlier = self._work.earlier_steps
        return any((s.id, s.tool, s.args) == (step.id, step.tool, step.args) for s in earlier)

    def _brief(self, step: PlanStep) -> str:
        """A task's text, with the results that it names and those that it merely waits for."""

        def show(value: Json) -> str:
            return excerpt(to_text(value), _ONE_RESULT)

        text = step.task or ""
        named = [path_of(reference)[0] for reference in references(text)]
        others = [
            f"Result of step {id}: {show(self._work.results[id])}"
            for id in step.after
            if id not in named
        ]
        return "\n\n".join([fill(text, self._work.results, show), *others])
