"""A connection to Temporal that keeps the test's time, for its client and for its activities."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent

from surefoot.testing.clock.runs import Runs
from surefoot.testing.clock.schedules import Schedules
from surefoot.testing.clock.timeline import Timeline


class SkippingService:
    def __init__(self, timeline: Timeline, runs: Runs, schedules: Schedules) -> None:
        self._timeline, self._runs, self._schedules = timeline, runs, schedules

    async def __call__(self, rpc: str, req: Any, call: Callable[[], Awaitable[Any]]) -> Any:
        response = await call()
        match rpc:
            case "start_workflow_execution" | "signal_with_start_workflow_execution":
                self._runs.track(req.workflow_id)
            case (
                "signal_workflow_execution"
                | "request_cancel_workflow_execution"
                | "terminate_workflow_execution"
                | "reset_workflow_execution"
            ):
                self._runs.track(req.workflow_execution.workflow_id)
            case "create_schedule" | "update_schedule":
                self._schedules.track(req.schedule_id, self._timeline.now())
            case "get_workflow_execution_history":
                for event in response.history.events:
                    self._timeline.shift(event.event_time)
                    self._show_firing(req.execution.run_id, event)
            case "describe_workflow_execution":
                info = response.workflow_execution_info
                self._timeline.shift(info.start_time, info.close_time)
            case "list_workflow_executions":
                for info in response.executions:
                    self._timeline.shift(info.start_time, info.close_time)
        return response

    def _show_firing(self, execution: str, event: HistoryEvent) -> None:
        """A fork does not sleep again where its source's timer has fired."""
        timer = event.timer_canceled_event_attributes
        id, started = timer.timer_id, timer.started_event_id
        if (execution, id) in self._runs.fired_early:
            event.event_type = EventType.EVENT_TYPE_TIMER_FIRED
            event.timer_fired_event_attributes.timer_id = id
            event.timer_fired_event_attributes.started_event_id = started
