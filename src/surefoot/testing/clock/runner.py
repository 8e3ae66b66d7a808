"""A workflow runner that keeps the test's time.

It sits between Temporal's core and the workflow, so it sees every timer, also those of
`asyncio.sleep` and `asyncio.timeout`. It turns a `WAKE_SIGNAL` into the firing of those that are
due, and cancels them on the server. The signal is in the history, so a replay does the same.
"""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from temporalio import workflow
from temporalio.worker import WorkflowInstance, WorkflowInstanceDetails, WorkflowRunner

from surefoot.temporal_private import (
    CancelTimer,
    WorkflowActivation,
    WorkflowActivationCompletion,
    WorkflowCommand,
)
from surefoot.testing.clock.runs import WAKE_SIGNAL, Runs
from surefoot.testing.clock.timeline import Timeline

_NO_PROGRESS = ("remove_from_cache", "query_workflow")
_SENDS = (
    "signal_external_workflow_execution",
    "request_cancel_external_workflow_execution",
    "cancel_child_workflow_execution",
)
_NO_PAUSE = timedelta(milliseconds=1)


class SkippingRunner(WorkflowRunner):
    def __init__(self, inner: WorkflowRunner, timeline: Timeline, runs: Runs) -> None:
        self._inner, self._timeline, self._runs = inner, timeline, runs

    def prepare_workflow(self, defn: Any) -> None:
        self._inner.prepare_workflow(defn)

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        at, info = self._timeline.at, det.info
        info = replace(
            info, start_time=at(info.start_time), workflow_start_time=at(info.workflow_start_time)
        )
        inner = self._inner.create_instance(replace(det, info=info))
        return _Instance(inner, self._timeline, self._runs)


class _Instance(WorkflowInstance):
    def __init__(self, inner: WorkflowInstance, timeline: Timeline, runs: Runs) -> None:
        self._inner, self._timeline, self._runs = inner, timeline, runs
        self._timers: dict[int, datetime] = {}

    def activate(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        self._timeline.shift(act.timestamp)
        if all(job.WhichOneof("variant") in _NO_PROGRESS for job in act.jobs):
            return self._inner.activate(act)
        now, info = act.timestamp.ToDatetime(UTC), self.get_info()
        fired = self._fire_due(act, now)
        completion = self._inner.activate(act)
        run = self._runs.track(info.workflow_id)
        if completion.HasField("successful"):
            commands = completion.successful.commands
            for seq in fired:
                commands.insert(0, WorkflowCommand(cancel_timer=CancelTimer(seq=seq)))
                self._runs.fired_early.add((info.run_id, str(seq)))
            for command in commands:
                kind = command.WhichOneof("variant") or ""
                run.sending |= kind in _SENDS
                self._take(kind, getattr(command, kind), now)
            run.due = min(self._timers.values(), default=None)
        return completion

    def _fire_due(self, act: WorkflowActivation, now: datetime) -> list[int]:
        woken = False
        for job in list(act.jobs):
            if job.HasField("fire_timer"):
                self._timers.pop(job.fire_timer.seq, None)
            elif job.signal_workflow.signal_name == WAKE_SIGNAL:
                act.jobs.remove(job)
                woken = True
        in_order = sorted(self._timers, key=self._timers.__getitem__)
        due = [seq for seq in in_order if woken and self._timers[seq] <= now]
        for seq in due:
            act.jobs.add().fire_timer.seq = seq
        return due

    def _take(self, kind: str, command: Any, now: datetime) -> None:
        match kind:
            case "start_timer":
                self._timers[command.seq] = now + command.start_to_fire_timeout.ToTimedelta()
            case "cancel_timer":
                self._timers.pop(command.seq, None)
            case "schedule_activity" | "schedule_local_activity":
                # The pauses between a call's quick retries are no timers, and cannot be skipped.
                if command.retry_policy.maximum_attempts:
                    command.retry_policy.initial_interval.FromTimedelta(_NO_PAUSE)

    def get_info(self) -> workflow.Info:
        return self._inner.get_info()

    def get_thread_id(self) -> int | None:
        return self._inner.get_thread_id()

    def get_serialization_context(self, command_info: Any) -> Any:
        return self._inner.get_serialization_context(command_info)

    def get_external_store_context(self, command_info: Any) -> Any:
        return self._inner.get_external_store_context(command_info)
