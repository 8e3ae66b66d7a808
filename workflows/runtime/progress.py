"""Whose run this is, and how far it has come."""

from __future__ import annotations

from collections import deque
from datetime import datetime
from typing import Any

from temporalio import workflow

from surefoot.records.base import JsonObject
from surefoot.records.wire import RunSetup, Start
from surefoot.workflows.runtime.parts import Part


class RunInfo(Part):
    def __init__(self) -> None:
        info = workflow.info()
        self.caller: JsonObject | None = None
        self.conversation: str | None = None
        self.ancestors: tuple[str, ...] = ()
        """The ids of the runs above this one, root first."""
        self.ancestor_names: tuple[str, ...] = ()
        self.started_at: datetime = info.workflow_start_time
        self.execution = info.original_execution_run_id
        """The execution that writes may begin in. After a reset it is not the current one."""

    def restore(self, start: Start, setup: RunSetup) -> None:
        self.caller, self.conversation = start.caller or setup.caller, setup.conversation
        self.ancestors, self.ancestor_names = start.ancestors, start.ancestor_names
        if carry := start.carry:
            self.started_at, self.execution = carry.started_at, carry.reset_from or self.execution

    def snapshot(self) -> dict[str, Any]:
        was_reset = self.execution != workflow.info().run_id
        return {"started_at": self.started_at, "reset_from": self.execution if was_reset else None}


class Steps(Part):
    def __init__(self) -> None:
        self.count = 0
        self.calls_done = 0
        self.latest: deque[str] = deque(maxlen=5)
        """How the last calls of this execution ended, for the report."""

    def next(self) -> int:
        self.count += 1
        return self.count

    def finished(self, call: str) -> None:
        self.calls_done += 1
        self.latest.append(call)

    def restore(self, start: Start, setup: RunSetup) -> None:
        if carry := start.carry:
            self.count, self.calls_done = carry.steps, carry.calls_done

    def snapshot(self) -> dict[str, Any]:
        return {"steps": self.count, "calls_done": self.calls_done}


class SentMessages(Part):
    """What people have sent to the run."""

    def __init__(self) -> None:
        self.texts: list[str] = []

    def restore(self, start: Start, setup: RunSetup) -> None:
        if carry := start.carry:
            # A signal may be handled before the workflow function begins.
            self.texts[:0] = carry.sent

    def snapshot(self) -> dict[str, Any]:
        return {"sent": tuple(self.texts)}
