"""A write that began and was not heard from: finding out whether it happened."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING, Literal

from temporalio import workflow
from temporalio.exceptions import FailureError

from surefoot.errors import InDoubt, ToolError
from surefoot.records.base import Json
from surefoot.records.events import ToolInDoubt
from surefoot.workflows import approvals
from surefoot.workflows.attempts import attempt, outlived_timeout
from surefoot.workflows.tasks import is_cancelled

if TYPE_CHECKING:
    from surefoot.workflows.calls import Call

# A worker refuses to begin a call that is this far past its timeout.
_GRACE = timedelta(seconds=1)

Finding = tuple[Json] | tuple[()] | Literal["unknown"]
"""The result in a tuple if the call happened, an empty tuple if it did not."""


async def after_failure(call: Call, why: str, failure: FailureError) -> Json:
    """The call's result if it happened. Raises `ToolError` if it did not, or else `InDoubt`."""
    spec = call.found.spec
    _declare(call, why)
    settled_at = (
        workflow.now() + _GRACE + (timedelta() if outlived_timeout(failure) else spec.timeout)
    )
    finding = await _reconcile(call)
    if finding == ():
        # A worker that was given up for dead may still be acting, until the timeout has passed.
        finding = "unknown"
        if not is_cancelled():
            wait = max(settled_at - workflow.now(), _GRACE)
            await workflow.sleep(wait, summary="Wait out the call's timeout")
            finding = await _reconcile(call)
    if finding == "unknown" and spec.effect == "irreversible" and not is_cancelled():
        finding = await _ask(call, why)
    if finding == "unknown":
        raise InDoubt(call.error)
    if finding:
        return finding[0]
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
    found = await _ask(call, why)
    if not found:
        call.status, call.error = "cancelled", "The run ended before this call was made."
    return found


def _declare(call: Call, why: str) -> None:
    call.in_doubt(why)
    tool = call.found.spec.name
    call.run.note(ToolInDoubt(path=call.site.path, step=call.step, tool=tool, reason=why))


async def _reconcile(call: Call) -> Finding:
    spec = call.found.spec
    if not spec.has_reconcile:
        return "unknown"
    asked = call.input().model_copy(update={"action": "reconcile", "execution": None})
    try:
        outcome = await attempt(call.run.journal, asked, spec, call.found.today)
    except FailureError:
        return "unknown"
    if outcome.status != "ok":
        return "unknown"
    return () if outcome.result is None else (outcome.result,)


async def _ask(call: Call, why: str) -> tuple[Json] | tuple[()]:
    today = call.found.today
    decided = await approvals.about_call(
        call,
        None,
        kind="in_doubt",
        title=f"Did {call.text} happen?",
        reason=f"{why}.",
        details=f"Its idempotency key was {call.tool_context().idempotency_key}.",
        form=today._signature.returns.schema if today else None,
    )
    return (decided.value,) if decided.outcome == "happened" else ()
