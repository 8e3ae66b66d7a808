"""Running today's code against a recorded trajectory, with no model and no effects."""

from __future__ import annotations

import asyncio
import re
import uuid
from collections.abc import Sequence
from contextlib import aclosing
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from temporalio import activity, worker, workflow
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from surefoot.activities.heartbeat import Heartbeat
from surefoot.activities.llm.local import recorded
from surefoot.client.client import Client
from surefoot.client.run import Run
from surefoot.definitions.agent import Target
from surefoot.definitions.tool import Tool
from surefoot.definitions.tool_definition import ToolContext
from surefoot.errors import ToolError, UsageError
from surefoot.insights.exports import load_trajectory
from surefoot.records import wire
from surefoot.records.base import FORMAT, JsonObject
from surefoot.records.limits import layered
from surefoot.records.payloads import pack, unpack
from surefoot.records.trajectory import Trajectory
from surefoot.runner import app_of
from surefoot.testing.endpoint import ScriptedEndpoint
from surefoot.testing.playback import Doubted, Playback
from surefoot.testing.stubs import serve_stubbed
from surefoot.testing.worker import SCRIPTED

_CUT_FROM_OUTSIDE = ("cancelled", "terminated", "deadline", "refused")

_call: ContextVar[tuple[wire.ToolInput, list[Doubted]]] = ContextVar("call")


async def replay(
    target: Target, recorded: Trajectory | str | Path, *, ignore: Sequence[str] = ()
) -> Trajectory:
    """Run the agent or flow again, with every reply, result and decision taken from a recording.

    Raises `AssertionError` that names the first place where it now behaves otherwise: in its
    instructions, a prompt, a call, an argument, an approval, its ending or its output.

    Args:
        target: Today's agent or flow.
        recorded: A trajectory, or a file that `surefoot show ID --json` wrote.
        ignore: Regular expressions for text that differs on every run, such as a time or an id.

    Returns:
        The trajectory of the new run.
    """
    __tracebackhide__ = True
    before = recorded if isinstance(recorded, Trajectory) else load_trajectory(recorded)
    _check(before)
    try:
        patterns = [re.compile(each) for each in ([ignore] if isinstance(ignore, str) else ignore)]
    except re.error as error:
        raise UsageError(f"ignore= takes regular expressions: {error}.") from None
    playback = Playback(before, patterns)

    async def act(tool: Tool[..., Any], role: str, ctx: ToolContext, values: dict[str, Any]) -> Any:
        asked, doubts = _call.get()
        if role == "reconcile":
            raise ToolError("A replay has nothing to look up.")
        if role == "undo" or getattr(values.get("request"), "run_id", None) == ctx.run_id:
            return None
        try:
            return await playback.call(asked, tool.definition.signature.arguments.dump(values))
        except Doubted as doubt:
            doubts.append(doubt)
            return None

    model = before.setups[0].model if before.setups else SCRIPTED
    # No request reaches the endpoint. It only keeps the worker from looking for a real one.
    with ScriptedEndpoint(()) as endpoint:
        async with serve_stubbed(
            app_of((target,)), act, _Playing(playback), endpoint=endpoint.url, default_model=model
        ) as client:
            now = await _play(client, target, before, playback)
    if found := playback.first_difference(now):
        raise AssertionError(f"{target.name} differs from run {before.run_id} {found}")
    return now


def _check(run: Trajectory) -> None:
    if not run.targets:
        raise UsageError(f"{run.run_id} records no agent or flow, so it cannot be replayed.")
    if run.missing_steps:
        raise UsageError(f"Run {run.run_id} lacks its first steps, so it cannot be replayed.")
    if not run.finished_at or run.stop_reason in _CUT_FROM_OUTSIDE:
        raise UsageError(
            f"Run {run.run_id} did not come to an end by itself ({run.stop_reason or run.state}), "
            "and a replay could not stop at the same moment. Record a run that did."
        )


async def _play(
    client: Client, target: Target, before: Trajectory, playback: Playback
) -> Trajectory:
    start = wire.Start(
        surefoot=FORMAT,
        task=before.task,
        images=before.images,
        files=before.files,
        caller=before.caller,
        limits=_limits_at_start(before),
        history=before.history,
        trusted=before.trusted_in_task,
    )
    run = playback.run = Run[Any](client, f"replay-{uuid.uuid4().hex[:12]}")
    await client.submit(target.name, start, run.id)

    async def stop_where_it_differs() -> None:
        await playback.diverged.wait()
        await run.cancel()

    stopping = asyncio.create_task(stop_where_it_differs())
    try:
        async with aclosing(run.events(live=False)) as events:
            async for event in events:
                if event.type == "approval_requested":
                    await playback.decide(event.request)
                elif event.type == "wait_for_finished":
                    playback.waited(event)
    finally:
        stopping.cancel()
    return await run.trajectory()


def _limits_at_start(run: Trajectory) -> JsonObject:
    """Those that were not the code's own. Today's code brings those, changed or not."""
    root = next(target for target in run.targets if target.name == run.name)
    own = layered(root.strategy_limits, root.limits).model_dump(mode="json")
    limits = run.limits.model_dump(mode="json") if run.limits else own
    if reused := sum(bool(step.reused) for step in run.model_calls):
        limits = limits | {"max_turns": limits["max_turns"] + reused}
    return {name: value for name, value in limits.items() if value != own[name]}


class _Playing(worker.Interceptor):
    def __init__(self, playback: Playback) -> None:
        self._playback = playback

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Steps(next, self._playback)

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return _Sleepless


class _Steps(worker.ActivityInboundInterceptor):
    def __init__(self, next: worker.ActivityInboundInterceptor, playback: Playback) -> None:
        super().__init__(next)
        self._playback = playback

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        info = activity.info()
        if info.activity_type == wire.BEGIN_ACTIVITY:
            # Waits get their events as in a fork, since no signal could make one time out.
            setup = unpack(wire.RunSetup, await super().execute_activity(input))
            changes = {"recording": self._playback.recording, "on_finish": None}
            return pack(setup.model_copy(update=changes))
        if not info.activity_id.startswith("step-"):
            return await super().execute_activity(input)
        raw = input.args[0][0]
        if info.activity_type == wire.MODEL_ACTIVITY:
            asked = unpack(wire.ModelInput, raw)
            return pack(await recorded(asked, self._turn(asked)))
        doubts: list[Doubted] = []
        _call.set((unpack(wire.ToolInput, raw), doubts))
        outcome = await super().execute_activity(input)
        if doubts:
            raise ApplicationError(
                "The recorded call is in doubt",
                pack(wire.ToolFailure(error=str(doubts[0]), attempts=1)),
                type=wire.TOOL_RAISED,
                non_retryable=True,
                category=ApplicationErrorCategory.BENIGN,
            )
        return outcome

    async def _turn(self, asked: wire.ModelInput) -> wire.ModelOutcome:
        with Heartbeat():
            try:
                return await self._playback.turn(asked)
            except ToolError as error:
                return wire.ModelOutcome(error=str(error))


class _Sleepless(worker.WorkflowInboundInterceptor):
    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        workflow.instance()._run.fork.sleepless = True
        return await super().execute_workflow(input)
