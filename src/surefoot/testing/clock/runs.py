"""The open runs of a test's task queue: when each is next due, and whether all are idle."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from datetime import datetime

from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionResponse
from temporalio.client import Client, WorkflowExecutionStatus

from surefoot.errors import UsageError
from surefoot.history.reader import HistoryReader
from surefoot.records.wire import STILL_OPEN
from surefoot.testing.clock.gone import unless_gone

WAKE_SIGNAL = "surefoot.testing.wake"

_POLL_SECONDS = 0.01
_EVENTS_OF_A_FIRST_TASK = 4
_SENT = (
    EventType.EVENT_TYPE_SIGNAL_EXTERNAL_WORKFLOW_EXECUTION_INITIATED,
    EventType.EVENT_TYPE_REQUEST_CANCEL_EXTERNAL_WORKFLOW_EXECUTION_INITIATED,
)
_ANSWERED = (
    EventType.EVENT_TYPE_EXTERNAL_WORKFLOW_EXECUTION_SIGNALED,
    EventType.EVENT_TYPE_SIGNAL_EXTERNAL_WORKFLOW_EXECUTION_FAILED,
    EventType.EVENT_TYPE_EXTERNAL_WORKFLOW_EXECUTION_CANCEL_REQUESTED,
    EventType.EVENT_TYPE_REQUEST_CANCEL_EXTERNAL_WORKFLOW_EXECUTION_FAILED,
)


@dataclass
class OpenRun:
    due: datetime | None = None
    """When its next timer is."""
    sending: bool = False
    """Whether a signal or a cancel may still be on its way from it to another run."""


class Runs:
    def __init__(self, client: Client, task_queue: str) -> None:
        self._client, self._queue = client, task_queue
        self.open: dict[str, OpenRun] = {}
        self.fired_early: set[tuple[str, str]] = set()
        """By execution and timer id. The server has them as cancelled."""
        self._changed: set[str] = set()
        self._ended: set[str] = set()
        """By first execution, which is how a parent knows its child."""
        self._looking_up: dict[str, set[str]] = {}
        """By the id of an open run: the runs that wanted that id for a child."""

    def track(self, id: str) -> OpenRun:
        """Note that the run may have work to do."""
        self._changed.add(id)
        return self.open.setdefault(id, OpenRun())

    def track_all(self) -> None:
        self._changed.update(self.open.copy())

    def next_due(self) -> datetime | None:
        return min((run.due for run in self.open.copy().values() if run.due), default=None)

    async def wake(self, due_by: datetime) -> None:
        due = {id: run for id, run in self.open.copy().items() if run.due and run.due <= due_by}
        for id in due:
            self.track(id).due = None
        handles = map(self._client.get_workflow_handle, due)
        await asyncio.gather(*(unless_gone(handle.signal(WAKE_SIGNAL)) for handle in handles))

    async def until_idle(self, *, calls: bool) -> None:
        """Wait until only time or the test can move a run on. `calls` counts those in flight."""
        while ids := [self._changed.pop() for _ in range(len(self._changed))]:
            busy = await asyncio.gather(*(self._is_busy(id, calls) for id in ids))
            if any(busy):
                self._changed.update(id for id, is_busy in zip(ids, busy, strict=True) if is_busy)
                await asyncio.sleep(_POLL_SECONDS)

    async def _is_busy(self, id: str, calls: bool) -> bool:
        found = await unless_gone(self._client.get_workflow_handle(id).describe())
        if not found or found.task_queue != self._queue:
            self.open.pop(id, None)
            return False
        raw = found.raw_description
        if found.status not in (
            WorkflowExecutionStatus.RUNNING,
            WorkflowExecutionStatus.CONTINUED_AS_NEW,
        ):
            self.open.pop(id, None)
            self._ended.add(found.raw_info.first_run_id)
            if found.parent_id:
                self.track(found.parent_id)
            self._changed.update(self._looking_up.pop(id, ()))
            return False
        run = self.open.setdefault(id, OpenRun())
        failing = raw.pending_workflow_task.attempt > 1
        if failing and (why := (await HistoryReader(self._client, id).read()).stalled):
            raise UsageError(f"Time cannot pass while run {id} is stalled: {why}")
        return (
            found.status == WorkflowExecutionStatus.CONTINUED_AS_NEW
            or found.history_length < _EVENTS_OF_A_FIRST_TASK
            or raw.HasField("pending_workflow_task")
            or (calls and await self._awaits_a_call(id, raw))
            or self._awaits_news_of_a_child(raw)
            or await self._is_sending(id, run)
        )

    async def _awaits_a_call(self, id: str, run: DescribeWorkflowExecutionResponse) -> bool:
        """A look-up of a child's id that another run has is no call. It waits for that run."""
        for call in run.pending_activities:
            failure = call.last_failure.application_failure_info
            if failure.type != STILL_OPEN:
                return True
            (awaited,) = await self._client.data_converter.decode(failure.details.payloads)
            if awaited not in self.open:
                return True
            self._looking_up.setdefault(awaited, set()).add(id)
        return False

    def _awaits_news_of_a_child(self, parent: DescribeWorkflowExecutionResponse) -> bool:
        """Temporal takes a moment to start a child, and to tell its parent that it has ended."""
        children = parent.pending_children
        self._changed.update({child.workflow_id for child in children} - self.open.copy().keys())
        return any(not child.run_id or child.run_id in self._ended for child in children)

    async def _is_sending(self, id: str, run: OpenRun) -> bool:
        if not run.sending:
            return False
        run.sending = False
        history = await self._client.get_workflow_handle(id).fetch_history()
        kinds = [event.event_type for event in history.events]
        run.sending |= sum(map(kinds.count, _SENT)) > sum(map(kinds.count, _ANSWERED))
        self.track_all()
        return run.sending
