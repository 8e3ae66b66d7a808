"""A tool's activity: how each effect is scheduled, and what a failure proves."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING, Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import (
    ApplicationError,
    CancelledError,
    FailureError,
    TimeoutError,
    TimeoutType,
)

from surefoot.activities.heartbeat import HEARTBEAT_TIMEOUT
from surefoot.activities.in_process import sharing
from surefoot.definitions.tool_definition import DEFAULT_RETRIES, ToolDefinition
from surefoot.records.base import call_text
from surefoot.records.markdown import plain
from surefoot.records.specs import ToolSpec
from surefoot.records.wire import (
    ALIAS_PREFIX,
    TOOL_RAISED,
    ToolFailure,
    ToolInput,
    ToolOutcome,
    step_id,
)
from surefoot.workflows.runtime.refusals import Refusals

if TYPE_CHECKING:
    from surefoot.workflows.runtime.state import RunState

_LONGEST_WAIT_FOR_A_QUEUE = timedelta(minutes=1)


async def attempt(
    run: RunState,
    call: ToolInput,
    spec: ToolSpec,
    tool: ToolDefinition | None,
    digest: str | None = None,
) -> ToolOutcome:
    """Run a call or another `action` of a tool. Only what is safe to repeat is retried."""
    reads = spec.effect == "read" or call.action == "reconcile"
    retries = DEFAULT_RETRIES if call.action == "reconcile" else 0 if spec.once else spec.retries
    suffix = "" if call.action == "call" else f".{call.action}"
    local = spec.local and not suffix
    options: dict[str, Any] = {
        "activity_id": step_id(call.step, digest) + suffix,
        "summary": plain(call_text(spec.name + suffix, call.args)),
        "start_to_close_timeout": spec.timeout,
        "retry_policy": RetryPolicy(
            maximum_attempts=1 + retries,
            initial_interval=timedelta(milliseconds=250),
            maximum_interval=timedelta(seconds=30),
        ),
    }
    if not local:
        options["heartbeat_timeout"] = HEARTBEAT_TIMEOUT
    if spec.task_queue:
        # The run's own queue needs no such bound: if it has no worker, nothing notices a timeout.
        options["task_queue"] = spec.task_queue
        options["schedule_to_start_timeout"] = min(spec.timeout, _LONGEST_WAIT_FOR_A_QUEUE)
    refusals = Refusals(run.patches, run.note, call.step)
    with sharing((workflow.info().run_id, call.step), tool):
        outcome = await run.scheduler.perform(
            (ALIAS_PREFIX if spec.aliased else "") + spec.name + suffix,
            # Only the last of several attempts is known to have been refused.
            lambda: (
                call.model_copy(update={"repeated": True}) if retries and refusals.latest else call
            ),
            ToolOutcome,
            local=local,
            on_cancel="abandon" if reads else "wait",
            refused=refusals,
            **options,
        )
    refusals.ended()
    return outcome


def as_later(failure: FailureError, spec: ToolSpec, earlier_attempts: int) -> ToolOutcome | None:
    """A failure as if the tool had raised `TryLater`, if its own `retry_for` covers it."""
    final = isinstance(failure, ApplicationError) and failure.non_retryable
    if not spec.retry_for or final or (spec.once and not never_began(failure)):
        return None
    return ToolOutcome(
        status="later",
        error=f"{explain(failure, spec)}.",
        attempts=attempts_made(failure, spec, earlier_attempts),
        repeated=spec.effect != "read" and not never_began(failure),
    )


def attempts_made(failure: FailureError, spec: ToolSpec, earlier: int) -> int:
    if said := raised(failure):
        return said.attempts
    return earlier if never_began(failure) else earlier + 1 + spec.retries


def never_began(failure: FailureError) -> bool:
    """A task that a worker took and lost looks just like a crash after the effect."""
    return _timeout(failure) is TimeoutType.SCHEDULE_TO_START and failure.cause is None


def outlived_timeout(failure: FailureError) -> bool:
    return _timeout(failure) is TimeoutType.START_TO_CLOSE


def raised(failure: FailureError) -> ToolFailure | None:
    if isinstance(failure, ApplicationError) and failure.type == TOOL_RAISED and failure.details:
        return ToolFailure.model_validate(failure.details[0])
    return None


def explain(failure: FailureError, spec: ToolSpec) -> str:
    if _timeout(failure) is TimeoutType.SCHEDULE_TO_START:
        return f"No worker took the call from the task queue {spec.task_queue!r}. Start one there"
    if _timeout(failure) is TimeoutType.HEARTBEAT:
        return "The worker died or stopped answering during the call"
    if isinstance(failure, CancelledError):
        return "The call was cancelled after a worker had taken it"
    said = raised(failure)
    if outlived_timeout(failure) or (said and said.error == "TimeoutError"):
        return f"The call timed out (its timeout is {spec.timeout.total_seconds():g} s)"
    return said.error if said else f"The call failed: {failure.message}"


def _timeout(failure: FailureError) -> TimeoutType | None:
    return failure.type if isinstance(failure, TimeoutError) else None
