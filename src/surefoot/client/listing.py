"""Lists of runs, from Temporal's visibility store and the runs' memos."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus
from temporalio.converter import WorkflowSerializationContext
from temporalio.service import RPCError

from surefoot.errors import Unavailable, UsageError
from surefoot.history.decoder import decode
from surefoot.history.reader import HistoryReader
from surefoot.records.base import to_json
from surefoot.records.payloads import unpack
from surefoot.records.queries import quoted
from surefoot.records.results import RunSummary, State
from surefoot.records.wire import MEMO_KEY, Memo

logger = logging.getLogger("surefoot")

_IN_TEMPORAL: dict[str, tuple[str, ...]] = {
    "running": ("Running",),
    "waiting": ("Running",),
    "completed": ("Completed",),
    "stopped": ("Failed",),
    "failed": ("Failed", "Terminated", "TimedOut"),
    "cancelled": ("Canceled",),
}
_HISTORIES_AT_ONCE = 16
# Temporal remembers a poller for minutes after it has gone. A live one polls every minute.
_POLLS_EVERY = timedelta(seconds=70)


async def runs(
    client: Client,
    task_queue: str,
    name: str | None,
    state: State | Sequence[State] | None,
    caller: Mapping[str, Any] | None,
    limit: int | None,
) -> list[RunSummary]:
    states = [state] if isinstance(state, str) else list(state or _IN_TEMPORAL)
    if unknown := [each for each in states if each not in _IN_TEMPORAL]:
        raise UsageError(f"{unknown[0]!r} is not a state. Use one of: {', '.join(_IN_TEMPORAL)}.")
    if limit is not None and limit < 1:
        raise UsageError("limit must be 1 or more.")
    statuses = dict.fromkeys(status for each in states for status in _IN_TEMPORAL[each])
    query = f"TaskQueue = {quoted(task_queue)}"
    query += f" AND ExecutionStatus IN ({', '.join(map(quoted, statuses))})"
    query += f" AND WorkflowType = {quoted(name)}" if name else ""
    wanted = to_json(dict(caller or {})).items()
    found: dict[str, RunSummary] = {}
    unreadable: list[Exception] = []
    try:
        async for execution in client.list_workflows(query):
            try:
                run = await _summary(client, execution)
            except Exception as error:
                unreadable.append(error)
                continue
            if run and run.state in states and all(w in (run.caller or {}).items() for w in wanted):
                # A reset leaves a terminated execution behind, listed after the one that goes on.
                found.setdefault(run.id, run)
            if len(found) == limit:
                break
    except RPCError as error:
        raise Unavailable(f"Temporal did not list the runs: {error.message}") from None
    # With no run to show, a wrong key is the likely cause, and must not pass for an empty list.
    if unreadable and not found and isinstance(unreadable[0], UsageError):
        raise unreadable[0]
    if unreadable:
        logger.warning("%d runs are left out. %s", len(unreadable), unreadable[0])
    slots = asyncio.Semaphore(_HISTORIES_AT_ONCE)

    async def whole(run: RunSummary) -> RunSummary:
        try:
            async with slots:
                projection = await HistoryReader(client, run.id).read()
        except Exception as error:
            logger.warning(
                "The requests of run %s are left out: it cannot be read. %s", run.id, error
            )
            return run
        return run.model_copy(update={"pending": tuple(projection.pending.values())})

    unindexed = [run for run in found.values() if run.state == "waiting" and not run.pending]
    found |= {run.id: run for run in await asyncio.gather(*map(whole, unindexed))}
    return sorted(found.values(), key=lambda run: run.started_at, reverse=True)


async def _summary(client: Client, execution: WorkflowExecution) -> RunSummary | None:
    memo = execution.raw_info.memo.fields
    if MEMO_KEY not in memo:
        return None
    context = WorkflowSerializationContext(namespace=client.namespace, workflow_id=execution.id)
    card = unpack(Memo, (await decode(client, [memo[MEMO_KEY]], context))[0])
    is_open = execution.status == WorkflowExecutionStatus.RUNNING
    state: State = (
        ("waiting" if card.waiting else "running") if is_open else card.status or "failed"
    )
    return RunSummary(
        id=execution.id,
        name=execution.workflow_type,
        state=state,
        task=card.task,
        caller=card.caller,
        started_at=execution.start_time,
        finished_at=execution.close_time,
        stop_reason=card.stop_reason if is_open or card.status else "terminated",
        usage=card.usage,
        pending=card.pending if is_open else (),
        waits=card.waits if is_open else (),
    )


async def polled(client: Client, task_queue: str) -> bool:
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    try:
        pollers = (await client.workflow_service.describe_task_queue(request)).pollers
    except RPCError as error:
        raise Unavailable(f"Temporal did not describe the task queue: {error.message}") from None
    lately = datetime.now(UTC) - _POLLS_EVERY
    return any(poller.last_access_time.ToDatetime(UTC) > lately for poller in pollers)
