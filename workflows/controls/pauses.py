"""Waiting out a pause."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from temporalio import workflow

from surefoot.activities.dispatch import Activities
from surefoot.controls.pauses import Subject
from surefoot.errors import Unavailable
from surefoot.records.base import Record
from surefoot.records.controls import Pause
from surefoot.records.wire import RunSetup, Start, ToolInput
from surefoot.workflows.runtime.parts import Part
from surefoot.workflows.runtime.waits import waiting

if TYPE_CHECKING:
    from surefoot.workflows.runtime.state import RunState


class _Found(Record):
    pause: Pause | None = None


class RunPauses(Part):
    """A write finds a pause in its activity. Other steps look only if the run is told to."""

    def __init__(self, run: RunState) -> None:
        self._run = run
        self._told = self._cleared = 0
        self._looking: defaultdict[Subject, asyncio.Lock] = defaultdict(asyncio.Lock)

    def restore(self, start: Start, setup: RunSetup) -> None:
        self._told += bool(start.carry and start.carry.may_be_paused)

    def snapshot(self) -> dict[str, Any]:
        return {"may_be_paused": self._told > self._cleared}

    def receive(self) -> None:
        self._told += 1

    async def before_step(self, step: int, path: tuple[str, ...]) -> None:
        while (told := self._told) > self._cleared:
            subject = Subject(task_queue=workflow.info().task_queue, run_ids=(self._run.id,))
            with suppress(Unavailable):
                if pause := await self._look(subject):
                    await self._wait(subject, pause.awaited, step, path)
            self._cleared = max(self._cleared, told)

    async def until_resumed(self, call: ToolInput, awaited: str) -> None:
        info = workflow.info()
        subject = Subject.of(call, info.task_queue, self._run.id, info.workflow_type)
        await self._wait(subject, awaited, call.step, call.path)

    async def _wait(self, subject: Subject, awaited: str, step: int, path: tuple[str, ...]) -> None:
        async def resumed() -> bool | None:
            return None if await self._look(subject) else True

        with waiting(self._run, "pause", awaited, step=step, path=path, until=None):
            # One call keeps looking, and those that are held alike queue behind it.
            async with self._looking[subject]:
                await self._run.wakeups.poll(resumed)

    async def _look(self, subject: Subject) -> Pause | None:
        async def look(activities: Activities) -> _Found:
            state = await activities.controls.pauses(subject.task_queue).read()
            return _Found(pause=state.holding(subject))

        found = await self._run.scheduler.call_local(look, _Found, summary="Look for a pause")
        return found.pause
