"""One `ctx.wait_for`."""

from __future__ import annotations

import asyncio
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow

from surefoot.activities.dispatch import Activities
from surefoot.approvals.policy import judge_value
from surefoot.definitions.shapes import Shape
from surefoot.errors import Unavailable
from surefoot.history.reader import HistoryReader
from surefoot.records.base import Record, clock_time, digest, one_line
from surefoot.records.events import WaitForFinished, WaitStatus
from surefoot.records.forks import Answer
from surefoot.records.notifications import Buffered
from surefoot.records.wire import NOTIFY_SIGNAL
from surefoot.workflows.events.mailbox import Waiter
from surefoot.workflows.runtime.state import RunState
from surefoot.workflows.runtime.tasks import spawn
from surefoot.workflows.runtime.waits import waiting

_LONGEST_REASON = 1_000
_BETWEEN_CHECKS = timedelta(seconds=30)


class _Terms(Record):
    """Recorded, so that a deploy cannot move the timeout of a wait that has begun."""

    timeout: timedelta | None = None
    until: datetime | None = None


class _Checked(Record):
    late: bool = False
    problem: str | None = None


class EventWait:
    def __init__(self, run: RunState, path: tuple[str, ...], name: str, shape: Shape) -> None:
        self._run, self._path, self._name, self._shape = run, path, name, shape
        self._step = run.steps.next()
        self._terms = _Terms()
        self._reused: int | None = None

    def describe(self) -> str:
        return f"step {self._step}, waiting for the event {self._name!r}"

    async def result(self, timeout: timedelta | None) -> Any:
        run, name = self._run, self._name
        answer = run.fork.wait(self._path, name)
        # In the source this wait lost a race, which an event that came later must not now win.
        waiter = Waiter(name, inherits=not (answer and answer.waited == "cancelled"))
        try:
            with run.mailbox.in_line(waiter):
                self._terms = await self._record(timeout)
                until, text = self._terms.until, f"the event {name!r}"
                with waiting(run, "event", text, step=self._step, path=self._path, until=until):
                    taken = await self._take(waiter, answer)
        except asyncio.CancelledError:
            self._finish("cancelled")
            raise
        self._finish("ok" if taken else "timed_out", taken)
        if not taken:
            by = f" by {clock_time(until)}" if until and not self._reused else " in time"
            raise TimeoutError(f"The event {name!r} did not come{by}.")
        return self._shape.restore(taken.event.data)

    async def _record(self, timeout: timedelta | None) -> _Terms:
        terms = _Terms(timeout=timeout, until=workflow.now() + timeout if timeout else None)

        async def record(_: Activities) -> _Terms:
            return terms

        id = f"wait-{self._step}-{digest(self._name)[:10]}"
        return await self._run.scheduler.call_local(record, _Terms, summary="Record a wait", id=id)

    async def _take(self, waiter: Waiter, answer: Answer | None) -> Buffered | None:
        if answer and answer.waited == "timed_out":
            self._reused = answer.step
            return None
        if answer and answer.event:
            given = self._run.mailbox.accept(answer.event)
            if self._fits(given, await self._check(given)):
                self._reused = answer.step
                return given
        if self._run.fork.sleepless and waiter.inherits:
            return None
        return await self._await(waiter)

    async def _await(self, waiter: Waiter) -> Buffered | None:
        mailbox, timeout = self._run.mailbox, self._terms.timeout
        summary = f"Timeout of step {self._step}"
        timer = spawn(workflow.sleep(timeout, summary=summary)) if timeout else None
        signals = mailbox.signals

        def can_go_on() -> bool:
            # An event that an earlier wait is still checking may be followed by one for this.
            up = mailbox.next(self._name)
            return up[0] is waiter if up else bool(timer and timer.done())

        def woken() -> bool:
            return can_go_on() or mailbox.signals != signals

        try:
            while True:
                await workflow.wait_condition(woken)
                signals = mailbox.signals
                # Signals that nothing consumes lengthen the history too.
                self._run.lifecycle.check_open()
                if not can_go_on():
                    continue
                if not (up := mailbox.next(self._name)):
                    return None
                checked = await self._check(up[1])
                if checked.late:
                    return None
                if self._fits(up[1], checked):
                    mailbox.remove(up[1])
                    return up[1]
        finally:
            if timer:
                timer.cancel()

    async def _check(self, each: Buffered) -> _Checked:
        info, until = workflow.info(), self._terms.until

        async def check(activities: Activities) -> _Checked:
            # After a time with no worker, a run gets all its signals ahead of its timers, and with
            # the time of their delivery. Only the history says when Temporal accepted them.
            if until and each.at >= until and each.signal is not None:
                history = HistoryReader(activities.client, info.workflow_id)
                if await history.signal_time(info.run_id, NOTIFY_SIGNAL, each.signal) >= until:
                    return _Checked(late=True)
            problem = (await judge_value(self._shape, each.event.data, "data")).problem
            return _Checked(problem=problem and one_line(problem, _LONGEST_REASON))

        while True:
            try:
                return await self._run.scheduler.call_local(
                    check, _Checked, summary="Check an event"
                )
            except Unavailable:
                # Its sender will not send it again, so it can be neither dropped nor passed over.
                await workflow.sleep(_BETWEEN_CHECKS, summary="Wait to check an event again")

    def _fits(self, each: Buffered, checked: _Checked) -> bool:
        if checked.problem:
            self._run.mailbox.ignore(each, checked.problem, self._path)
        return not checked.problem

    def _finish(self, status: WaitStatus, taken: Buffered | None = None) -> None:
        self._run.note(
            WaitForFinished(
                path=self._path,
                step=self._step,
                name=self._name,
                status=status,
                number=taken.number if taken else None,
                reused=self._reused,
            )
        )
