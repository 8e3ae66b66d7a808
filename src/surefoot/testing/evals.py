"""Running cases several times each, with nothing written for real."""

from __future__ import annotations

import asyncio
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, aclosing, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from surefoot.client.client import Client
from surefoot.client.run import Run
from surefoot.client.start import make_start
from surefoot.definitions.agent import Target
from surefoot.definitions.app import App
from surefoot.definitions.approval import check_duration
from surefoot.definitions.resources import Resource
from surefoot.definitions.shapes import Invalid
from surefoot.definitions.tool import Tool
from surefoot.definitions.tool_definition import ToolContext, callback
from surefoot.errors import DecisionError, ToolError, UsageError
from surefoot.records.requests import Request
from surefoot.runner import app_of
from surefoot.testing.cases import Case, Cases, read_cases
from surefoot.testing.endpoint import ScriptedEndpoint
from surefoot.testing.replies import Script
from surefoot.testing.results import Evaluation, Trial
from surefoot.testing.schemas import placeholder
from surefoot.testing.stubs import serve_stubbed
from surefoot.testing.worker import SCRIPTED

_BY = "eval"


async def evaluate(
    target: Target,
    cases: Cases,
    *,
    trials: int = 1,
    parallel: int = 8,
    timeout: timedelta = timedelta(minutes=10),
    model: Script | None = None,
    tools: Mapping[str, Callable[..., Any]] | None = None,
    real: Collection[str] = (),
    resources: Mapping[Resource[Any], object] | None = None,
    on_trial: Callable[[Trial], object] | None = None,
) -> Evaluation:
    """Run each case `trials` times on a throwaway Temporal server, and check every run.

    Tools that read are run. Any other gives a placeholder of its return type, and its `undo` and
    `reconcile` are not called. Requests are approved, unless the case rejects them.

    Args:
        target: The agent or flow under test.
        cases: A YAML or JSON Lines file, or its cases as dicts.
        trials: How often each case is run.
        parallel: How many runs are open at once.
        timeout: A run that takes longer is cancelled, and fails.
        model: A script, as for `serve`. Without one, the target's own models are called.
        tools: Functions to call in place of the tools of these names.
        real: The names of tools that write, and are to be run all the same.
        resources: Values to give tools in place of these resources.
        on_trial: Called as each trial ends.
    """
    if trials < 1 or parallel < 1:
        raise UsageError("trials and parallel must be 1 or more.")
    check_duration(timeout, "The timeout of a trial")
    placed, app = read_cases(cases), app_of((target,))
    await app.list_tools()
    cast = _Cast(app, tools or {}, [real] if isinstance(real, str) else real)
    for place, case in placed:
        try:
            make_start(target, case.task, case.caller, None, None, case.history)
            cast.check(case)
        except UsageError as error:
            raise UsageError(f"{place}: {error}") from None
    slots = asyncio.Semaphore(parallel)

    async def take(client: Client, case: Case, number: int) -> Trial:
        async with slots:
            trial = await _trial(client, target, cast, case, number, timeout)
        if on_trial:
            on_trial(trial)
        return trial

    with ExitStack() as stack:
        options: dict[str, Any] = {"resources": resources}
        if model is not None:
            endpoint = stack.enter_context(ScriptedEndpoint(model))
            options |= {"endpoint": endpoint.url, "default_model": SCRIPTED}
        async with serve_stubbed(app, cast.act, **options) as client:
            tasks = [
                asyncio.create_task(take(client, case, number + 1))
                for _, case in placed
                for number in range(trials)
            ]
            try:
                done = await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
    return Evaluation(name=target.name, trials=tuple(done), stood_in=tuple(sorted(cast.stood_in)))


@dataclass
class _Playing:
    case: Case
    calls: Counter[str] = field(default_factory=Counter)
    answered: int = 0


class _Cast:
    """Who plays each tool: the case, a function, the tool itself, or a placeholder."""

    def __init__(
        self, app: App, functions: Mapping[str, Callable[..., Any]], real: Collection[str]
    ) -> None:
        self._all = [tool for member in app.members.values() for tool in member.tools.values()]
        self._functions, self.real = functions, real
        owners = [member.target for member in app.members.values()]
        approvals = [tool.definition.approval for tool in self._all if tool.definition.approval]
        self._notifiers = {e.on_request.name for e in (*owners, *approvals) if e.on_request}
        self._notifiers |= {owner.on_finish.name for owner in owners if owner.on_finish}
        self.runs: dict[str, _Playing] = {}
        self.stood_in: set[str] = set()
        for name in real:
            self._named(name)
        for name, function in functions.items():
            for tool in self._named(name):
                callback(tool.definition.spec, "stand-in", function)

    def check(self, case: Case) -> None:
        case.expect.check_names([tool.definition.spec for tool in self._all], also=set())
        for name in case.reject:
            if not any(tool.definition.approval for tool in self._named(name)):
                raise UsageError(f"{name} never waits for approval, so it cannot be rejected.")
        for name, outcomes in case.tools.items():
            returns = self._named(name)[0].definition.signature.returns
            try:
                for outcome in outcomes:
                    if outcome.fails is None:
                        returns.parse(outcome.returns)
            except Invalid as error:
                raise UsageError(f"{name} cannot return that: {error}.") from None

    async def act(
        self, tool: Tool[..., Any], role: str, ctx: ToolContext, values: dict[str, Any]
    ) -> Any:
        playing, name = self.runs[ctx.run_id], tool.name
        outcomes, function = playing.case.tools.get(name), self._functions.get(name)
        harmless = tool.effect == "read" and name not in self._notifiers
        if not (outcomes or function) and (harmless or name in self.real):
            own = tool.definition.body if role == "call" else tool.definition.callbacks[role]
            assert own
            return await own(ctx, values)
        if role == "undo":
            return None
        if role == "reconcile":
            raise ToolError("A stand-in cannot be reconciled.")
        if outcomes:
            outcome = outcomes[min(playing.calls[name], len(outcomes) - 1)]
            playing.calls[name] += 1
            if outcome.fails is not None:
                raise ToolError(outcome.fails)
            return outcome.returns
        if function:
            return await callback(tool.definition.spec, "stand-in", function)(ctx, values)
        self.stood_in.add(name)
        return placeholder(
            tool.definition.signature.returns.schema,
            tool.definition.signature.arguments.dump(values),
        )

    def _named(self, name: str) -> list[Tool[..., Any]]:
        tools = [tool for tool in self._all if not tool.definition.target]
        if named := [tool for tool in tools if tool.name == name]:
            return named
        known = ", ".join(sorted({tool.name for tool in tools})) or "none"
        raise UsageError(f"There is no tool {name!r}. The tools are: {known}.")


async def _trial(
    client: Client, target: Target, cast: _Cast, case: Case, number: int, timeout: timedelta
) -> Trial:
    id, began = f"eval-{uuid.uuid4().hex[:12]}", time.monotonic()
    playing = cast.runs[id] = _Playing(case)
    run = await client.start(target, case.task, id=id, caller=case.caller, history=case.history)
    try:
        async with asyncio.timeout(timeout.total_seconds()):
            trouble = await _attend(run, playing, cast.real)
    except TimeoutError:
        trouble = f"The run took more than {timeout.total_seconds():g} s."
    if trouble:
        await run.cancel()
        # A flow that no longer yields, or a write that hangs, must not hold up the rest.
        with suppress(TimeoutError):
            await asyncio.wait_for(run.result(), 30)
    trajectory = await run.trajectory()
    if not trajectory.steps and trajectory.stop_reason == "refused":
        raise UsageError(trajectory.why)
    faults = [trouble] if trouble else case.expect.faults(trajectory)
    return Trial(
        case=case.name,
        number=number,
        faults=tuple(faults),
        seconds=time.monotonic() - began,
        trajectory=trajectory.model_copy(update={"case": case.name, "reward": float(not faults)}),
    )


async def _attend(run: Run[Any], playing: _Playing, real: Collection[str]) -> str | None:
    """Decide the run's requests until it ends. Returns why it cannot go on, if it cannot."""
    async with aclosing(run.events(live=False)) as events:
        async for event in events:
            if event.type != "approval_requested":
                continue
            if event.request.kind == "in_doubt":
                return f"Only a person can answer: {event.request.title} {event.request.reason}"
            try:
                await _decide(run, event.request, playing, real)
            except DecisionError as error:
                if any(request.id == event.request.id for request in await run.pending()):
                    return str(error)
    return None


async def _decide(run: Run[Any], asked: Request, playing: _Playing, real: Collection[str]) -> None:
    case = playing.case
    if asked.kind == "question" and playing.answered < len(case.answers):
        playing.answered += 1
        await run.answer(asked.id, case.answers[playing.answered - 1], by=_BY)
    elif asked.kind == "question" or asked.tool in case.reject:
        await run.reject(asked.id, by=_BY)
    elif asked.tool in real and asked.details:
        await run.reject(asked.id, by=_BY, reason="This call was made before")
    else:
        await run.approve(asked.id, by=_BY)
