"""The tool activity: the last checks before a tool's body, and the body."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic_core import to_json as to_json_bytes
from pydantic_core import to_jsonable_python
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from surefoot.activities.handoff import handed
from surefoot.activities.policy import MISSING, as_shown, needs_approval
from surefoot.activities.pulse import Pulse
from surefoot.definitions.app import App
from surefoot.definitions.shapes import Invalid
from surefoot.definitions.signatures import Callback
from surefoot.definitions.tool import Tool, ToolContext
from surefoot.errors import ToolError
from surefoot.records.base import Json, JsonObject, to_json, to_text, valid_text
from surefoot.records.excerpts import excerpt
from surefoot.records.limits import MAX_RESULT_BYTES
from surefoot.records.payloads import pack
from surefoot.records.specs import EFFECTS
from surefoot.records.wire import TOOL_RAISED, ToolFailure, ToolInput, ToolOutcome

logger = logging.getLogger("surefoot")

StandIn = Callable[[Tool[..., Any]], Tool[..., Any]]


class Tools:
    def __init__(self, app: App, stand_in: StandIn | None = None) -> None:
        self._app = app
        self._stand_in = stand_in

    async def call(self, call: ToolInput) -> ToolOutcome:
        info, started_at = activity.info(), datetime.now(UTC)
        with Pulse() as pulse:
            context = ToolContext(
                caller=call.caller,
                idempotency_key=call.key,
                run_id=info.workflow_id or "",
                attempt=info.attempt,
                on_progress=pulse.say,
            )
            outcome = await self._attempt(call, context)
        about: dict[str, Any] = {"attempts": info.attempt}
        if info.is_local:
            about |= {"call": call, "started_at": started_at, "finished_at": datetime.now(UTC)}
        return outcome.model_copy(update=about)

    async def _attempt(self, call: ToolInput, context: ToolContext) -> ToolOutcome:
        info = activity.info()
        if call.execution and call.execution != info.workflow_run_id:
            return ToolOutcome(status="reset", execution=info.workflow_run_id)
        tool: Tool[..., Any] | None = handed((info.workflow_run_id, call.step)) or self._app.tool(
            call.owner, call.tool, loose=call.loose
        )
        if tool and self._stand_in:
            tool = self._stand_in(tool)
        function = tool and (
            tool._body if call.action == "call" else tool._callbacks.get(call.action)
        )
        if not tool or not function:
            what = call.tool if call.action == "call" else f"{call.tool} with {call.action}="
            return ToolOutcome(status="error", error=MISSING.format(tool=what, owner=call.owner))
        try:
            values, args = _arguments(tool, call)
        except Invalid as error:
            return ToolOutcome(status="error", error=f"Invalid arguments: {error}")
        if call.action == "undo":
            values = values | {"result": tool._signature.returns.restore(call.result)}
        elif call.action == "call" and (
            EFFECTS.index(tool.effect) > EFFECTS.index(call.effect)
            or (not call.approved and await needs_approval(tool, context, values))
        ):
            return ToolOutcome(status="policy", spec=tool._spec)
        outcome = await _run(tool, function, call, context, values)
        return outcome if args == call.args else outcome.model_copy(update={"args": args})


def _arguments(tool: Tool[..., Any], call: ToolInput) -> tuple[dict[str, Any], JsonObject]:
    """The values for the function, and their JSON. Checked ones come out exactly as shown."""
    shape = tool._signature.arguments
    if not call.checked:
        values = shape.parse(call.args)
        return values, shape.dump(values)
    readings = [call.args] if call.given is None else [call.given, call.args]
    _, values = as_shown(shape, call.args, readings)
    return values, shape.dump(values)


async def _run(
    tool: Tool[..., Any],
    function: Callback,
    call: ToolInput,
    context: ToolContext,
    values: dict[str, Any],
) -> ToolOutcome:
    info = activity.info()
    timeout = info.start_to_close_timeout or tool._spec.timeout
    writes = call.effect != "read" and call.action != "reconcile"
    # Once its timeout has passed, a call that left no trace counts as not having happened.
    if call.execution and datetime.now(UTC) > info.started_time + timeout + timedelta(seconds=1):
        return ToolOutcome(status="error", error="The call's time ran out before it could begin.")
    try:
        work = asyncio.wait_for(function(context, values), timeout.total_seconds())
        result = await (_uninterrupted(work) if writes else work)
    except ToolError as error:
        return ToolOutcome(status="error", error=excerpt(valid_text(str(error)), 100_000))
    except (Exception, SystemExit) as error:
        logger.warning("Tool %s raised in run %s", call.tool, context.run_id, exc_info=True)
        said = excerpt(valid_text(f"{type(error).__name__}: {error}".removesuffix(": ")), 4_000)
        # A failure's message passes no codec, so the tool's own words go into the details.
        raise ApplicationError(
            "The tool raised an exception",
            pack(ToolFailure(error=said, attempts=info.attempt)),
            type=TOOL_RAISED,
            non_retryable=isinstance(error, ApplicationError) and error.non_retryable,
            category=ApplicationErrorCategory.BENIGN,
        ) from None
    if call.action == "reconcile" and result is False and not _is_boolean(tool):
        result = None
    stored = _storable(result)
    if (size := len(to_json_bytes(stored))) > MAX_RESULT_BYTES:
        too_large = f"The result has {size:,} bytes, and the limit is {MAX_RESULT_BYTES:,}."
        if call.effect == "read":
            return ToolOutcome(status="error", error=f"{too_large} Return less, or a link.")
        stored = excerpt(to_text(stored), 100_000, hint=too_large)
    return ToolOutcome(status="ok", result=stored)


def _is_boolean(tool: Tool[..., Any]) -> bool:
    return tool._signature.returns.schema.get("type") == "boolean"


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


def _storable(result: object) -> Json:
    """The call has happened by now, so no result may turn it into a failure."""
    try:
        return to_json(result)
    except Exception:
        try:
            return to_json(to_jsonable_python(result, bytes_mode="base64", fallback=repr))
        except Exception:
            return valid_text(repr(result))
