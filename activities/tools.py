"""The tool activity: the last checks before a tool's body, and the body."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from datetime import UTC, datetime
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from surefoot.activities.admission import Admission, NotAdmitted
from surefoot.activities.heartbeat import Heartbeat
from surefoot.activities.in_process import shared
from surefoot.activities.tool_results import outcome_of
from surefoot.approvals.policy import MISSING, as_shown, needs_approval
from surefoot.controls.registry import Controls
from surefoot.definitions.app import App
from surefoot.definitions.lazy import came_midway
from surefoot.definitions.shapes import Invalid
from surefoot.definitions.signatures import Callback
from surefoot.definitions.tool_definition import ToolContext, ToolDefinition
from surefoot.errors import ToolError, TryLater
from surefoot.records import tool_errors
from surefoot.records.base import valid_text
from surefoot.records.excerpts import excerpt
from surefoot.records.identity import same
from surefoot.records.limits import GRACE
from surefoot.records.payloads import pack
from surefoot.records.results import Result
from surefoot.records.specs import EFFECTS
from surefoot.records.wire import TOOL_RAISED, Ending, ToolFailure, ToolInput, ToolOutcome

logger = logging.getLogger("surefoot")

StandIn = Callable[[ToolDefinition], ToolDefinition]


class Tools:
    def __init__(self, app: App, stand_in: StandIn | None = None) -> None:
        self._app = app
        self._stand_in = stand_in

    def in_force(self, tool: ToolDefinition | None) -> ToolDefinition | None:
        """The tool, or what this worker was given in its place."""
        return self._stand_in(tool) if tool and self._stand_in else tool

    def running_on(self, *task_queues: str | None) -> list[ToolDefinition]:
        """The app's tools that name one of these queues. `None` stands for the run's own."""
        found = (self.in_force(tool.definition) for tool in self._app.tools)
        return [tool for tool in found if tool and tool.spec.task_queue in task_queues]

    async def call(self, call: ToolInput, controls: Controls) -> ToolOutcome:
        info, started_at = activity.info(), datetime.now(UTC)
        with Heartbeat() as heartbeat:
            context = ToolContext(
                caller=call.caller,
                idempotency_key=call.key,
                run_id=info.workflow_id or "",
                attempt=_attempts(call),
                on_progress=heartbeat.say,
            )
            outcome = await self._attempt(call, context, controls)
        unsure = _may_have_been_made(call)
        if unsure and outcome.status not in ("ok", "later"):
            # That this attempt changed nothing says nothing about those before it.
            refusal = outcome.error.rstrip(".") or "the tool's policy has changed"
            raise _failure(
                f"An attempt broke off, and the next was refused: {refusal}", call, final=True
            )
        attempts = _attempts(call) - bool(outcome.held_by)
        about: dict[str, Any] = {"attempts": attempts, "repeated": unsure}
        if info.is_local:
            about |= {"call": call, "started_at": started_at, "finished_at": datetime.now(UTC)}
        return outcome.model_copy(update=about)

    async def _attempt(
        self, call: ToolInput, context: ToolContext, controls: Controls
    ) -> ToolOutcome:
        info = activity.info()
        if call.execution and call.execution != info.workflow_run_id:
            return ToolOutcome(status="reset", execution=info.workflow_run_id)
        tool: ToolDefinition | None = shared((info.workflow_run_id, call.step))
        if not tool and (found := self._app.tool(call.owner, call.tool, loose=call.loose)):
            tool = found.definition
        tool = self.in_force(tool)
        function = tool and (
            tool.body if call.action in ("call", "on_finish") else tool.callbacks.get(call.action)
        )
        if not tool or not function:
            what = call.tool if call.action == "call" else f"{call.tool} with {call.action}="
            return ToolOutcome(status="error", error=MISSING.format(tool=what, owner=call.owner))
        run = partial(_run, Admission(controls, tool, call, context), tool, function, call, context)
        try:
            if call.action == "on_finish":
                return await run({"result": self._result(call)})
            if call.action != "call":
                return await run(_as_made(tool, function, call))
            values = _values(tool, call)
        except Invalid as error:
            if call.action == "call" and call.checked and _reads_steadily(tool, call):
                return ToolOutcome(status="policy", spec=tool.spec, reread=True)
            said = f"Invalid arguments: {error}"
            return ToolOutcome(status="error", error=said, error_kind="invalid_arguments")
        if not set(tool.spec.grounded) <= set(call.grounded):
            return ToolOutcome(status="policy", spec=tool.spec)
        if EFFECTS.index(tool.spec.effect) > EFFECTS.index(call.effect) or (
            not call.approved and await needs_approval(tool, context, values)
        ):
            return ToolOutcome(status="policy", spec=tool.spec)
        args = call.args if call.checked else tool.signature.arguments.dump(values)
        outcome = await run(values)
        return outcome if same(args, call.args) else outcome.model_copy(update={"args": args})

    def _result(self, call: ToolInput) -> Result[Any]:
        """What `Run.result` will give."""
        target = self._app.target(call.owner)
        restore = target.definition.signature.returns.restore if target else None
        ending = Ending.model_validate(call.args["result"])
        return ending.result(activity.info().workflow_id or "", restore)


def _values(
    tool: ToolDefinition, call: ToolInput, only: Collection[str] | None = None
) -> dict[str, Any]:
    """The values for the function. Checked ones come out exactly as shown, or not at all."""
    shape = tool.signature.arguments
    if not call.checked:
        return dict(shape.parse(call.args))
    readings = [call.args] if call.given is None else [call.given, call.args]
    return as_shown(shape, call.args, readings, compares=lambda k: only is None or k in only)[1]


def _reads_steadily(tool: ToolDefinition, call: ToolInput) -> bool:
    """Whether today's reading of the arguments could be approved, and then run as approved."""
    shape, given = tool.signature.arguments, call.args if call.given is None else call.given
    try:
        shown = shape.dump(shape.parse(given))
        as_shown(shape, shown, [given, shown])
    except Invalid:
        return False
    return True


def _as_made(tool: ToolDefinition, function: Callback, call: ToolInput) -> dict[str, Any]:
    """What an undo or a reconcile gets. A parameter that was added since is no part of the call."""
    shape = tool.signature.arguments
    values = _values(tool, call, only=())
    spelt = dict(zip(values, shape.dump(values), strict=False))
    names = [
        n for n in values if function.takes(n) and (spelt.get(n) in call.args or not call.checked)
    ]
    values = _values(tool, call, only=[spelt.get(name, name) for name in names])
    values = {name: values[name] for name in names}
    if call.action == "undo":
        values["result"] = tool.signature.returns.restore(call.result)
    if lacking := function.lacks([*values, *function.uses]):
        raise Invalid([f"the call was made before it had the argument {lacking[0]}"])
    return values


async def _run(
    admission: Admission,
    tool: ToolDefinition,
    function: Callback,
    call: ToolInput,
    context: ToolContext,
    values: dict[str, Any],
) -> ToolOutcome:
    info = activity.info()
    timeout = info.start_to_close_timeout or tool.spec.timeout
    # Once this has passed, a write that left no trace counts as not having happened.
    ends = (info.started_time if call.execution else datetime.now(UTC)) + timeout + GRACE

    async def admitted() -> ToolOutcome:
        happened = None
        try:
            try:
                await admission.admit(values, ends - datetime.now(UTC))
                left = min(timeout, ends - datetime.now(UTC))
                work = partial(function, context, values, guard=admission.check_pauses)
                outcome = await _body(work, left.total_seconds(), tool, call, context)
            except NotAdmitted as refusal:
                outcome = refusal.outcome
            if outcome.status == "ok" or not _may_have_been_made(call):
                happened = outcome.status == "ok"
            return outcome
        finally:
            await admission.settle(happened=happened)

    outcome: ToolOutcome = await (_uninterrupted(admitted()) if call.writes else admitted())
    return outcome


async def _body(
    work: Callable[[], Awaitable[Any]],
    seconds: float,
    tool: ToolDefinition,
    call: ToolInput,
    context: ToolContext,
) -> ToolOutcome:
    if seconds <= 0:
        return ToolOutcome(status="error", error="The call's time ran out before it could begin.")
    try:
        timed = asyncio.wait_for(work(), seconds)
        result = await (_uninterrupted(timed) if call.writes else timed)
    except NotAdmitted:
        raise
    except ToolError as error:
        if call.writes and came_midway(error):
            raise _failure(
                f"The tool failed after its first results: {error}", call, final=True
            ) from None
        if isinstance(error, TryLater):
            said = excerpt(valid_text(str(error)), 4_000)
            return ToolOutcome(status="later", error=said, after=error.after)
        said = excerpt(valid_text(str(error)), 100_000)
        kind, about = tool_errors.stored(error)
        return ToolOutcome(status="error", error=said, error_kind=kind, result=about)
    except (Exception, SystemExit) as error:
        logger.warning("Tool %s raised in run %s", call.tool, context.run_id, exc_info=True)
        final = isinstance(error, ApplicationError) and error.non_retryable
        raise _failure(
            f"{type(error).__name__}: {error}".removesuffix(": "), call, final=final
        ) from None
    if call.action == "reconcile" and result is False and not _is_boolean(tool):
        result = None
    return outcome_of(result, tool=call.tool, effect=call.effect)


def _may_have_been_made(call: ToolInput) -> bool:
    """Whether an earlier attempt at this idempotent call broke off."""
    again = activity.info().attempt > 1 or call.repeated
    return again and call.effect != "read" and call.action == "call"


def _attempts(call: ToolInput) -> int:
    return call.earlier_attempts + activity.info().attempt


def _failure(said: str, call: ToolInput, *, final: bool) -> ApplicationError:
    # A failure's message passes no codec, so the tool's own words go into the details.
    details = ToolFailure(error=excerpt(valid_text(said), 4_000), attempts=_attempts(call))
    return ApplicationError(
        "The tool raised an exception",
        pack(details),
        type=TOOL_RAISED,
        non_retryable=final,
        category=ApplicationErrorCategory.BENIGN,
    )


def _is_boolean(tool: ToolDefinition) -> bool:
    return tool.signature.returns.schema.get("type") == "boolean"


async def _uninterrupted(work: Awaitable[Any]) -> Any:
    task = asyncio.ensure_future(work)
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            continue
    if task.cancelled():
        # Reported as a cancel, this would read as a call that never began.
        raise RuntimeError("The tool cancelled itself")
    return task.result()
