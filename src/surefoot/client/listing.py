"""Lists of runs, from Temporal's visibility store and the runs' memos."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus
from temporalio.service import RPCError

from surefoot.client.filters import RunFilter
from surefoot.errors import SurefootError, Unavailable, UsageError
from surefoot.history.memos import memo_of, retries_of
from surefoot.history.reader import HistoryReader
from surefoot.records.results import RunSummary, State
from surefoot.records.wire import Memo

logger = logging.getLogger("surefoot")

_PAGE_SIZE = 1000
_HISTORIES_AT_ONCE = 16
# Temporal remembers a poller for minutes after it has gone. A live one polls every minute.
_POLLS_EVERY = timedelta(seconds=70)


async def runs(
    client: Client, task_queue: str, wanted: RunFilter, limit: int | None
) -> list[RunSummary]:
    if limit is not None and limit < 1:
        raise UsageError("limit must be 1 or more.")
    found: dict[str, RunSummary] = {}
    unreadable: list[Exception] = []
    try:
        async for execution in client.list_workflows(
            wanted.query(task_queue), page_size=_PAGE_SIZE
        ):
            try:
                run = await _summary(client, execution)
            except Exception as error:
                unreadable.append(error)
                continue
            if run and wanted.matches(run):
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
    unfinished = [run.id for run in found.values() if run.finished_at and run.state != "completed"]
    for id, retry in (await retries_of(client, unfinished)).items():
        found[id] = found[id].model_copy(update={"superseded_by": retry})
    return sorted(found.values(), key=lambda run: run.started_at, reverse=True)


async def _summary(client: Client, execution: WorkflowExecution) -> RunSummary | None:
    if not (card := await memo_of(client, execution)) or card.is_batch:
        return None
    return summary_of(execution, card)


def summary_of(execution: WorkflowExecution, card: Memo) -> RunSummary:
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
        started_at=card.started_at or execution.start_time,
        finished_at=execution.close_time,
        stop_reason=card.stop_reason if is_open or card.status else "terminated",
        usage=card.usage,
        pending=card.pending if is_open else (),
        waits=card.waits if is_open else (),
        parent=card.parent,
        unsettled_writes=card.unsettled_writes,
    )


async def with_stalls(client: Client, found: Sequence[RunSummary]) -> list[RunSummary]:
    """The runs with their `stalled`. A stalled run cannot put that in its memo."""
    slots = asyncio.Semaphore(_HISTORIES_AT_ONCE)

    async def checked(run: RunSummary) -> RunSummary:
        if run.finished_at:
            return run
        async with slots:
            with suppress(RPCError, SurefootError):
                described = await client.get_workflow_handle(run.id).describe()
                if described.raw_description.pending_workflow_task.attempt > 1:
                    stalled = (await HistoryReader(client, run.id).read()).stalled
                    return run.model_copy(update={"stalled": stalled})
        return run

    return await asyncio.gather(*map(checked, found))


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
