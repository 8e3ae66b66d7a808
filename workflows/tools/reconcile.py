"""A write that began and was not heard from: finding out whether it happened."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal

from temporalio import workflow
from temporalio.exceptions import FailureError

from surefoot.activities.dispatch import Activities
from surefoot.controls.key_state import KeyCall
from surefoot.errors import InDoubt, ToolError, Unavailable
from surefoot.history.reader import HistoryReader
from surefoot.records.base import Json, JsonObject, call_text, clock_time
from surefoot.records.events import ToolInDoubt
from surefoot.records.forks import Doubt
from surefoot.records.limits import GRACE
from surefoot.records.wire import LastActive
from surefoot.workflows.approvals import requests
from surefoot.workflows.runtime.tasks import is_cancelled
from surefoot.workflows.tools.activity import attempt, outlived_timeout

if TYPE_CHECKING:
    from surefoot.workflows.tools.call import Call

Finding = tuple[Json] | tuple[()] | Literal["unknown"]
"""The result in a tuple if the call happened, an empty tuple if it did not."""


async def after_failure(call: Call, why: str, failure: FailureError) -> Json:
    """The call's result if it happened. Raises `ToolError` if it did not, or else `InDoubt`."""
    spec = call.found.spec
    _declare(call, why)
    until = workflow.now() + GRACE + (timedelta() if outlived_timeout(failure) else spec.timeout)
    finding = await _reconcile(call)
    if finding == ():
        # A worker that was given up for dead may still be acting, until the timeout has passed.
        finding = "unknown"
        if not is_cancelled():
            wait = max(until - workflow.now(), GRACE)
            await workflow.sleep(wait, summary="Wait out the call's timeout")
            finding = await _reconcile(call)
    if finding == "unknown" and spec.effect == "irreversible" and not is_cancelled():
        finding = await _ask(call, why, until)
    if finding == "unknown":
        raise InDoubt(call.error)
    if finding:
        return finding[0]
    await call.controls.found(call.tool_context().idempotency_key, ())
    call.run.ledger.mark(call.step, "not_happened", why)
    raise ToolError(f"{why}. It was then found that the call did not take effect.")


async def after_reset(call: Call) -> tuple[Json] | tuple[()]:
    """Only a person can say that a write did not happen before the run was reset."""
    why = "The run was reset, and this call may have been made before that"
    _declare(call, why)
    finding = await _reconcile(call)
    if finding and finding != "unknown":
        return finding
    if is_cancelled():
        raise InDoubt(call.error)
    found = await _ask(call, why, await _after_reset_until(call))
    if not found:
        await call.controls.found(call.tool_context().idempotency_key, ())
        call.status, call.error = "cancelled", "The run ended before this call was made."
    return found


async def in_retry(call: Call, why: str, doubt: Doubt) -> tuple[Json] | tuple[()]:
    """Whether a write that the source left in doubt happened. Raises `InDoubt` if cancelled."""
    _declare(call, why)
    key, until = doubt.idempotency_key, doubt.since + call.found.spec.timeout + GRACE
    asked_at = workflow.now()
    finding = await _reconcile(call, key) if key else "unknown"
    if finding == () and asked_at < until and not is_cancelled():
        wait = max(until - workflow.now(), GRACE)
        await workflow.sleep(wait, summary="Wait out the call's timeout")
        finding = await _reconcile(call, key)
    if is_cancelled() and (finding == "unknown" or not finding):
        raise InDoubt(call.error)
    if finding == "unknown":
        finding = await _ask(call, why, until, key or "not recorded")
    if key:
        await call.controls.found(key, finding)
    return finding


async def under_key(call: Call, earlier: KeyCall) -> tuple[Json] | tuple[()]:
    """Whether another call with the same business key happened. Its run can no longer say."""
    call.doing = "waiting for word on an earlier call with its key"
    why = (
        f"Run {earlier.holder.run_id} began this call and never learned its outcome, and another "
        "call with the same key is waiting"
    )
    return await _ask(call, why, earlier.ends, earlier.idempotency_key, earlier.args)


async def _after_reset_until(call: Call) -> datetime | None:
    """A reset ends an execution at once, and a worker may still be inside one of its calls."""
    info, last = workflow.info(), LastActive(at=workflow.now())

    async def look(activities: Activities) -> LastActive:
        history = HistoryReader(activities.client, info.workflow_id)
        return LastActive(at=await history.cut_off_at(call.execution, but=info.run_id))

    if call.run.patches.applies("repeat-checks"):
        with suppress(Unavailable):
            last = await call.run.scheduler.call_local(
                look, LastActive, summary="Look up the reset"
            )
    return last.at and last.at + call.found.spec.timeout + GRACE


def _declare(call: Call, why: str) -> None:
    call.in_doubt(why)
    tool = call.found.spec.name
    call.run.note(ToolInDoubt(path=call.site.path, step=call.step, tool=tool, reason=why))


async def _reconcile(call: Call, key: str | None = None) -> Finding:
    spec = call.found.spec
    if not spec.has_reconcile:
        return "unknown"
    asked = call.input()
    asked = asked.model_copy(
        update={"action": "reconcile", "execution": None, "key": key or asked.key}
    )
    try:
        outcome = await attempt(call.run, asked, spec, call.found.today)
    except FailureError:
        return "unknown"
    if outcome.status != "ok":
        return "unknown"
    return () if outcome.result is None else (outcome.result,)


async def _ask(
    call: Call,
    why: str,
    until: datetime | None,
    key: str | None = None,
    args: JsonObject | None = None,
) -> tuple[Json] | tuple[()]:
    details = f"Its idempotency key was {key or call.tool_context().idempotency_key}."
    if until and until > workflow.now():
        details += (
            f' It may still take effect until {clock_time(until)}. Only then does "did not happen"'
            " count."
        )
    today, args = call.found.today, call.args if args is None else args
    decided = await requests.about_call(
        call,
        None,
        kind="in_doubt",
        title=f"Did {call_text(call.found.spec.name, args)} happen?",
        args=args,
        reason=f"{why}.",
        details=details,
        may_land_until=until,
        form=today.signature.returns.schema if today else None,
    )
    return (decided.value,) if decided.outcome == "happened" else ()
