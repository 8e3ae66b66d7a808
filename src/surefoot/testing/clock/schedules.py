"""Firing a test's schedules at the times that it skips over, as backfills."""

from __future__ import annotations

import asyncio
from datetime import UTC, datetime, timedelta

from temporalio.api.schedule.v1 import ScheduleInfo
from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest
from temporalio.client import Client, ScheduleBackfill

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
        self._buffering: dict[str, tuple[str, int]] = {}
        """The run that a schedule's next one waits for, and how often the schedule has acted."""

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

    async def start_buffered(self) -> bool:
        """Whether a firing that waited for an earlier run has now started."""
        for id, (run_id, acts) in self._buffering.items():
            if run_id not in self._runs.open:
                del self._buffering[id]
                await unless_gone(self._until_acted(id, acts))
                return True
        return False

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
        if not before.schedule.state.paused:
            await handle.backfill(ScheduleBackfill(at - _MOMENT, at + _MOMENT))
            await self._until_acted(id, _acts(before.raw_description.info))

    async def _until_acted(self, id: str, earlier_acts: int) -> None:
        """Wait until it has started a run, skipped one, or put one behind a run that is open."""
        handle = self._client.get_schedule_handle(id)
        while True:
            info = (await handle.describe()).raw_description.info
            behind = any(run.workflow_id in self._runs.open for run in info.running_workflows)
            if _acts(info) > earlier_acts or (info.buffer_size and behind):
                break
            await asyncio.sleep(_POLL_SECONDS)
        for action in info.recent_actions[-1:]:
            self._runs.track(latest := action.start_workflow_result.workflow_id)
            if info.buffer_size:
                self._buffering[id] = latest, _acts(info)


def _acts(info: ScheduleInfo) -> int:
    return info.action_count + info.overlap_skipped
