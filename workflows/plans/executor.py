"""Runs a plan as a graph: each step starts the moment its own inputs are ready."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Final

from surefoot.definitions.context import Context
from surefoot.errors import InDoubt, Rejected, SurefootError, ToolError
from surefoot.records.base import Json, JsonObject, call_text, canonical, to_json, to_text
from surefoot.records.excerpts import excerpt
from surefoot.records.plans import Plan, PlanStep
from surefoot.workflows.plans.references import BadReference, fill, path_of, references, resolve
from surefoot.workflows.together import together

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

    def trouble(self) -> str:
        lines = [f"Step {id} {what}" for id, what in self.setbacks.items()]
        return "\n".join(lines + [f"Not run: {', '.join(self.skipped)}."] * bool(self.skipped))

    def describe(self) -> str:
        """For the model that replans or answers."""
        room = min(_ONE_RESULT, _ALL_RESULTS // max(len(self.results), 1))
        lines = [f"{id}: {excerpt(to_text(result), room)}" for id, result in self.results.items()]
        results = "\n".join(["Results of the steps:", *lines]) if lines else "No step finished."
        return f"{results}\n\n{self.trouble()}".rstrip()


class Executor:
    """Runs the plans of one task in turn, and remembers what must not be done again."""

    def __init__(
        self, ctx: Context, do_task: DoTask | None = None, watch: Watch | None = None
    ) -> None:
        self.finished: dict[str, PlanStep] = {}
        self._ctx = ctx
        self._do_task = do_task
        self._watch = watch
        self._results: dict[str, Json] = {}
        self._writes: dict[str, str] = {}
        self._refusals: dict[str, str] = {}
        self._earlier: list[PlanStep] = []

    async def run(self, plan: Plan) -> Outcome:
        """A failed step holds back what depends on it. A stale plan starts nothing more."""
        ctx, outcome = self._ctx, Outcome()
        ctx.show_plan(Plan(steps=(*self.finished.values(), *plan.steps)))
        for id in self.finished:
            ctx.show_step(id, "done")
        ended = {step.id: asyncio.Event() for step in plan.steps}
        earlier_writes = dict(self._writes)

        async def take(step: PlanStep) -> None:
            for id in step.after:
                if id in ended:
                    await ended[id].wait()
            if outcome.stale or ctx.steered or any(id not in self.finished for id in step.after):
                outcome.skipped.append(step.id)
                ctx.show_step(step.id, "skipped")
            else:
                await self._take(step, outcome, earlier_writes)
            ended[step.id].set()

        await together(map(take, plan.steps))
        self._earlier += plan.steps
        ids = list(ended)
        return Outcome(
            {id: outcome.results[id] for id in ids if id in outcome.results},
            {id: outcome.setbacks[id] for id in ids if id in outcome.setbacks},
            [id for id in ids if id in outcome.skipped],
            outcome.stale,
        )

    async def _take(self, step: PlanStep, outcome: Outcome, earlier_writes: dict[str, str]) -> None:
        self._ctx.show_step(step.id, "running")
        try:
            if step.tool:
                result = await self._call(step, step.tool, earlier_writes)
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
        self.finished[step.id] = step
        self._results[step.id] = outcome.results[step.id] = result
        self._ctx.show_step(step.id, "done")
        if self._watch and (change := await self._watch(step, result)):
            outcome.setbacks[step.id] = f"finished, and the plan no longer holds: {change}"
            outcome.stale = True

    async def _call(self, step: PlanStep, tool: str, earlier_writes: dict[str, str]) -> Json:
        args: JsonObject = resolve(step.args, self._results)
        call = canonical([tool, args])
        if call in self._refusals:
            raise Rejected(f"{call_text(tool, args)} was refused before. {self._refusals[call]}")
        # A planner that lists a finished write under a new id does not mean it twice. One that
        # planned it twice from the start does.
        if call in earlier_writes and not self._was_planned(step):
            return self._results[earlier_writes[call]]
        try:
            result = to_json(await self._ctx.derive(step.id).call(tool, **args))
        except Rejected as error:
            self._refusals[call] = str(error)
            raise
        if any(
            t.name == tool and t.effect in ("write", "irreversible") for t in self._ctx.agent.tools
        ):
            self._writes[call] = step.id
        return result

    def _was_planned(self, step: PlanStep) -> bool:
        return any((s.id, s.tool, s.args) == (step.id, step.tool, step.args) for s in self._earlier)

    def _brief(self, step: PlanStep) -> str:
        """A task's text, with the results that it names and those that it merely waits for."""

        def show(value: Json) -> str:
            return excerpt(to_text(value), _ONE_RESULT)

        text = step.task or ""
        named = [path_of(reference)[0] for reference in references(text)]
        others = [
            f"Result of step {id}: {show(self._results[id])}"
            for id in step.after
            if id not in named
        ]
        return "\n\n".join([fill(text, self._results, show), *others])
