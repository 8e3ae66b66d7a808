"""Firing a test's schedules at the times that it skips over, as backfills."""

from __future__ import annotations

import asyncio
from datetime import UTC, datetime, timedelta

from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest
from temporalio.client import Client, ScheduleBackfill, ScheduleDescription

from surefoot.testing.clock.gone import unless_gone
from surefoot.testing.clock.runs import Runs

_MOMENT = timedelta(milliseconds=1)
# The longest gap of a cron expression is between two leap days.
_HORIZON = timedelta(days=8 * 366)
_POLL_SECONDS = 0.02


class Schedules:
    def __init__(self, client: Client, runs: Runs) -> None:
        self._client, self._runs = client, runs
        self._fired_until: dict[str, datetime] = {}
        self._next: dict[str, datetime | None] = {}

    def track(self, id: str, since: datetime) -> None:
        """Note that the schedule was made or changed."""
        self._fired_until[id] = since
        self._next.pop(id, None)

    async def next_due(self) -> datetime | None:
        for id in self._fired_until.keys() - self._next.keys():
            self._next[id] = await self._look_up_next(id)
        return min(filter(None, self._next.values()), default=None)

    async def fire(self, due_by: datetime) -> None:
        for id, due in self._next.copy().items():
            if due and due <= due_by:
                self.track(id, due)
                # Temporal has fired it already if that time has really come.
                if due > datetime.now(UTC):
                    await unless_gone(self._backfill(id, due))

    async def _look_up_next(self, id: str) -> datetime | None:
        since = self._fired_until[id] + _MOMENT
        request = ListScheduleMatchingTimesRequest(namespace=self._client.namespace, schedule_id=id)
        request.start_time.FromDatetime(since)
        request.end_time.FromDatetime(since + _HORIZON)
        service = self._client.workflow_service
        found = await unless_gone(service.list_schedule_matching_times(request, retry=True))
        return found.start_time[0].ToDatetime(UTC) if found and found.start_time else None

    async def _backfill(self, id: str, at: datetime) -> None:
        handle = self._client.get_schedule_handle(id)
        before = await handle.describe()
        if before.schedule.state.paused:
            return
        await handle.backfill(ScheduleBackfill(at - _MOMENT, at + _MOMENT))
        while not _has_acted(before, after := await handle.describe()):
            await asyncio.sleep(_POLL_SECONDS)
        for action in after.raw_description.info.recent_actions[-1:]:
            self._runs.track(action.start_workflow_result.workflow_id)


def _has_acted(before: ScheduleDescription, after: ScheduleDescription) -> bool:
    """Whether it has started a run, skipped one, or put one behind a run that is open."""
    was, now = before.raw_description.info, after.raw_description.info
    behind = bool(now.buffer_size and now.running_workflows)
    return behind or now.action_count + now.overlap_skipped > was.action_count + was.overlap_skipped
