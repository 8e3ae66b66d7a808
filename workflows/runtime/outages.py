"""Waiting out an outage: durable timers, with backoff and jitter."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from temporalio import workflow

from surefoot.records.specs import ToolSpec
from surefoot.records.wire import ToolInput, ToolOutcome
from surefoot.workflows.controls.wakeups import next_look
from surefoot.workflows.runtime.parts import Transient
from surefoot.workflows.runtime.waits import waiting

if TYPE_CHECKING:
    from surefoot.workflows.runtime.state import RunState

DEFAULT_RETRY_FOR = timedelta(hours=1)

_FIRST_DELAY = timedelta(seconds=1)
_SHORTEST_DELAY = timedelta(milliseconds=50)
_LONGEST_DELAY = timedelta(minutes=1)
# Past an hour the longest delay grows with `retry_for`, so that the history does not.
_LONGEST_DELAYS_IN_ALL = 60
_TIMERS_AT_ONCE = 8
_MOST_DOUBLINGS = 30


def backoff(tries: int, retry_for: timedelta, after: timedelta | None, jitter: float) -> timedelta:
    """The delay after `tries` earlier delays. It is never under `after`. `jitter` is 0 to 1."""
    first = _FIRST_DELAY if after is None else max(min(after, _FIRST_DELAY), _SHORTEST_DELAY)
    longest = max(_LONGEST_DELAY, retry_for / _LONGEST_DELAYS_IN_ALL)
    delay = min(first * 2 ** min(tries, _MOST_DOUBLINGS), longest) * (1 - jitter / 2)
    return max(delay, (after or timedelta()) * (1 + jitter / 4))


@dataclass
class _Service:
    """A tool or a model, as all the calls of one run find it."""

    failures: int = 0
    """Since it last answered."""
    timers: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_TIMERS_AT_ONCE))


class Outages(Transient):
    def __init__(self) -> None:
        self.services: defaultdict[str, _Service] = defaultdict(_Service)


class Retry(ExitStack):
    """One step's waits. The run says that it is waiting from the first until this is closed.

    Only a few steps at a time wait on a timer for one service, and the rest queue behind them. So
    a run with many calls in flight tries no more often than one with a few.
    """

    def __init__(self, run: RunState, service: str, step: int, path: tuple[str, ...]) -> None:
        super().__init__()
        self._run, self._name, self._step, self._path = run, service, step, path
        self._until: datetime | None = None
        self._queued_at: datetime | None = None
        self.tries = 0
        """How many times it has waited."""

    @property
    def expired(self) -> bool:
        return self._until is not None and workflow.now() >= self._until

    def answered(self) -> None:
        if service := self._run.outages.services.get(self._name):
            service.failures = 0

    async def wait(self, why: str, retry_for: timedelta, after: timedelta | None = None) -> bool:
        """Wait until the next try. False, at once, if there is to be none."""
        run, failed_at = self._run, workflow.now()
        if self._queued_at:
            self._start_over()
        until = self._until = self._until or failed_at + retry_for
        if until <= failed_at or until - failed_at < (after or timedelta()):
            return False
        if not self.tries:
            about = f"{self._name} ({why.rstrip('.')})"
            self.enter_context(
                waiting(run, "outage", about, step=self._step, path=self._path, until=until)
            )
        service = run.outages.services[self._name]
        service.failures += 1
        jitter = self._jitter(self.tries)
        async with service.timers:
            tries = max(self.tries, (service.failures - 1) // _TIMERS_AT_ONCE)
            since = workflow.now() if service.failures else failed_at
            due = min(since + backoff(tries, retry_for, after, jitter), until)
            if due > workflow.now():
                await workflow.sleep(due - workflow.now(), summary=f"Try step {self._step} again")
        self.tries += 1
        return True

    async def wait_after(self, call: ToolInput, outcome: ToolOutcome, spec: ToolSpec) -> bool:
        """`wait`, for a tool. A pause or a quota has no end, and is no part of `retry_for`."""
        if outcome.held_by == "pause":
            self._start_over()
            await self._run.pauses.until_resumed(call, outcome.error)
        elif outcome.held_by == "quota":
            await self.wait_for_room(outcome.error, outcome.after or timedelta())
        else:
            retry_for = DEFAULT_RETRY_FOR if spec.retry_for is None else spec.retry_for
            return await self.wait(outcome.error, retry_for, outcome.after)
        return True

    async def wait_for_room(self, awaited: str, expected: timedelta) -> None:
        if not self._queued_at:
            self._start_over()
            self._queued_at = workflow.now()
            self.enter_context(
                waiting(self._run, "quota", awaited, step=self._step, path=self._path, until=None)
            )
        # Room comes sooner if a call gives its amount back, and others may be waiting for it too.
        waited = workflow.now() - self._queued_at
        look = next_look(waited)
        delay = min(expected, look) + look / 2 * self._jitter(waited.total_seconds())
        await workflow.sleep(delay, summary=f"Try step {self._step} again")

    def _start_over(self) -> None:
        self.close()
        self._until, self._queued_at, self.tries = None, None, 0

    def _jitter(self, seed: float) -> float:
        return int(self._run.stable_id(self._step, "retry", seed)[:8], 16) / 16**8
