"""`Clock`: a test lets time pass."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from typing import TypeVar

from temporalio.client import Client
from temporalio.worker import WorkflowRunner

from surefoot.client.run import Run
from surefoot.definitions.approval import check_duration
from surefoot.errors import UsageError
from surefoot.records.results import Result
from surefoot.temporal_private import wrap_calls
from surefoot.testing.clock.runner import SkippingRunner
from surefoot.testing.clock.runs import Runs
from surefoot.testing.clock.schedules import Schedules
from surefoot.testing.clock.service import SkippingService
from surefoot.testing.clock.timeline import Timeline

T = TypeVar("T")

_MOST_STEPS = 5_000
_TICK = timedelta(milliseconds=100)


class Clock:
    """The time of a test's runs. Pass it to `serve(clock=)`.

    It runs at the usual speed, and skips ahead only when the test says so.
    """

    def __init__(self) -> None:
        self._timeline = Timeline()
        self._skipper: _Skipper | None = None

    def now(self) -> datetime:
        """What `ctx.now()` would say. A mock or a scripted model may call it."""
        return self._timeline.now()

    async def advance(self, duration: timedelta, *, wait_for_calls: bool = True) -> None:
        """Let this much time pass for every run and schedule.

        Timers fire in order. Before each, and before this returns, the runs do all that they can.

        Args:
            duration: How much to skip. With zero, this only waits until the runs are idle.
            wait_for_calls: If false, time also passes while a tool or a model has not answered.
        """
        if duration != timedelta():
            check_duration(duration or 0, "clock.advance")
        await self._serving().skip(duration, lambda: False, calls=wait_for_calls)

    async def advance_to_end(self, run: Run[T]) -> Result[T]:
        """Let time pass until the run ends, and return its result. What it waits for times out.

        Raises `UsageError` if the run waits for something that has no timeout.
        """
        skipper = self._serving()
        runs = skipper.runs
        runs.track(run.id)
        await skipper.skip(timedelta.max, lambda: run.id not in runs.open or not runs.next_due())
        if run.id in runs.open:
            trajectory = await run.trajectory()
            awaited = [f"a person ({request.title})" for request in trajectory.pending]
            awaited += [wait.text for wait in trajectory.waits]
            raise UsageError(
                f"Time alone will not end run {run.id}. It waits, with no timeout, for "
                f"{' and '.join(awaited) or 'another run or a task of its own'}. Send that first."
            )
        return await run.result()

    @asynccontextmanager
    async def _keeping_time(
        self, client: Client, task_queue: str, runner: WorkflowRunner
    ) -> AsyncIterator[tuple[Client, WorkflowRunner]]:
        """The client and the runner for a worker whose runs go by this clock."""
        if self._skipper:
            raise UsageError("This Clock is in use by another serve(). Give each its own.")
        self._skipper = skipper = _Skipper(self._timeline, client, task_queue)
        ticking = asyncio.create_task(skipper.tick())
        try:
            service = SkippingService(self._timeline, skipper.runs, skipper.schedules)
            yield (
                wrap_calls(client, service),
                SkippingRunner(runner, self._timeline, skipper.runs),
            )
        finally:
            self._skipper = None
            ticking.cancel()
            await asyncio.wait([ticking])

    def _serving(self) -> _Skipper:
        if not self._skipper:
            raise UsageError("Advance a Clock inside `async with serve(..., clock=clock)`.")
        return self._skipper


class _Skipper:
    def __init__(self, timeline: Timeline, client: Client, task_queue: str) -> None:
        self._timeline = timeline
        self.runs = Runs(client, task_queue)
        self.schedules = Schedules(client, self.runs)
        self._skipping = asyncio.Lock()

    async def skip(self, left: timedelta, done: Callable[[], bool], *, calls: bool = True) -> None:
        """Go from each timer to the next. The real time that this takes is not part of `left`."""
        timeline = self._timeline
        async with self._skipping:
            self.runs.track_all()
            for _ in range(_MOST_STEPS):
                await self.runs.until_idle(calls=calls)
                if await self.schedules.start_buffered():
                    continue
                if done():
                    return
                dues = await self.schedules.next_due(), self.runs.next_due()
                due = min(filter(None, dues), default=None)
                if not due or (gap := max(due - timeline.now(), timedelta())) > left:
                    timeline.skip(left)
                    return
                timeline.skip(gap)
                left -= gap
                await self.runs.wake(timeline.now())
                await self.schedules.fire(due)
        raise UsageError(
            f"The clock stopped after {_MOST_STEPS:,} timers, with more to come. If a run or a "
            "schedule repeats for ever, advance by less at a time."
        )

    async def tick(self) -> None:
        """A timer that was partly skipped comes due long before the server would fire it."""
        while True:
            await asyncio.sleep(_TICK.total_seconds())
            if self._timeline.skipped:
                async with self._skipping:
                    await self.runs.wake(self._timeline.now() - _TICK)
