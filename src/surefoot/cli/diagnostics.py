"""Why a run makes no progress, so that no command waits in silence."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from temporalio.api.enums.v1 import PendingActivityState, PendingWorkflowTaskState
from temporalio.service import RPCError

from surefoot.client.client import Client
from surefoot.client.run import Run, no_worker
from surefoot.errors import Unavailable, UsageError
from surefoot.history.stalls import explain_stall, stall_advice
from surefoot.records.trajectory import Trajectory

logger = logging.getLogger("surefoot")

_POLL_SECONDS = 2
# Temporal lists a worker for a while after it has gone, so work that lies untaken says more.
_OVERDUE_AFTER = timedelta(seconds=5)
_IDLE_TIMEOUT_SECONDS = 12


def stall_message(run: Trajectory) -> str:
    why, advice = explain_stall(run.stalled or "", run), stall_advice(run.run_id)
    return f"The run is stalled: its worker's code does not replay it. {why} {advice}"


async def find_stall(run: Run[Any]) -> str | None:
    """The message for a stalled run. It is only advice, so an outage does not fail the command."""
    with suppress(Unavailable):
        if (trajectory := await run.trajectory()).stalled:
            return stall_message(trajectory)
    return None


async def warn_of_problems(run: Run[Any]) -> None:
    """For as long as it is awaited, warn of each new problem."""
    known = None
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        with suppress(RPCError, Unavailable):
            before, known = known, await diagnose(run)
            if known and known != before:
                logger.warning(known)


async def diagnose(run: Run[Any]) -> str | None:
    description = await run.session.temporal.get_workflow_handle(run.id).describe()
    raw, overdue = description.raw_description, datetime.now(UTC) - _OVERDUE_AFTER
    task = raw.pending_workflow_task
    if task.attempt > 1 and (stall := await find_stall(run)):
        return stall
    if task.attempt > 2:
        # Temporal stores only a task's first attempt, and that one may merely have timed out.
        return (
            f"Workers have failed {task.attempt - 1} times to take the run's next step, so it may "
            "be stalled. A worker's log has the cause, and `surefoot check APP` looks for it."
        )
    is_untaken = task.state == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED
    if is_untaken and task.scheduled_time.ToDatetime(UTC) < overdue:
        return no_worker(description.task_queue)
    for call in raw.pending_activities:
        is_untaken = call.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
        if is_untaken and call.scheduled_time.ToDatetime(UTC) < overdue:
            return no_worker(call.activity_options.task_queue.name or description.task_queue)
    return None


async def wait_until_idle(run: Run[Any], seconds: float = _IDLE_TIMEOUT_SECONDS) -> bool:
    """Wait until a worker has taken in all that has been sent to the run."""
    with suppress(TimeoutError, RPCError):
        async with asyncio.timeout(seconds):
            while (
                await run.session.temporal.get_workflow_handle(run.id).describe()
            ).raw_description.HasField("pending_workflow_task"):
                await asyncio.sleep(0.05)
            return True
    return False


async def wait_until_started(client: Client, run: Run[Any]) -> bool:
    """Whether a worker has begun the run. Raises `UsageError` if it refused to."""
    if not await client.has_worker():
        return (await run.trajectory()).finished_at is not None
    is_quiet = await wait_until_idle(run, _OVERDUE_AFTER.total_seconds())
    trajectory = await run.trajectory()
    if why := refusal(trajectory):
        raise UsageError(why)
    return is_quiet or bool(trajectory.targets)


def refusal(trajectory: Trajectory) -> str | None:
    """Why a worker would not begin the run."""
    return (trajectory.why or None) if trajectory.stop_reason == "refused" else None
