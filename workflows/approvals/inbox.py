"""A run's open requests, and what becomes of each `decide` signal."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from pydantic import ValidationError
from temporalio import workflow

from surefoot.activities.dispatch import Activities
from surefoot.approvals.decisions import apply_decision, decision_problem, escalated, too_early
from surefoot.approvals.policy import Ruling
from surefoot.errors import Unavailable
from surefoot.history.reader import HistoryReader
from surefoot.records.base import TOO_DEEP, Json, too_deep
from surefoot.records.events import (
    ApprovalDecided,
    ApprovalEscalated,
    ApprovalRequested,
    DecisionCounted,
    DecisionIgnored,
    Event,
)
from surefoot.records.requests import Decision, Request, sender_of, unwrapped
from surefoot.records.validation_errors import explain
from surefoot.records.wire import DECIDE_SIGNAL
from surefoot.workflows.runtime.parts import Transient
from surefoot.workflows.runtime.scheduler import Scheduler
from surefoot.workflows.runtime.tasks import spawn
from surefoot.workflows.runtime.visibility import Visibility

Judge = Callable[[Activities, Request, Decision, Json], Awaitable[Ruling]]
"""Its last argument is the value of the last ruling that counted."""

_MOST_REMINDERS = 20
# Reminders stop here, so that many open requests cannot fill a history and so stop their run.
_LONG_EVENTS = 10_000
_LONG_BYTES = 10_000_000


@dataclass
class _Waiting:
    request: Request
    judge: Judge
    notify: Callable[[Request], None]
    settled: asyncio.Future[ApprovalDecided]
    value: Json = None

    @property
    def is_open(self) -> bool:
        """After a time with no worker, its expiry may be queued behind its other timers."""
        return not (self.settled.done() or _passed(self.request.expires_at))


def _passed(moment: datetime | None) -> datetime | None:
    return moment if moment and workflow.now() >= moment else None


class Inbox(Transient):
    """Signals and timers are dealt with one at a time, in the order in which they came."""

    def __init__(
        self, note: Callable[[Event], None], scheduler: Scheduler, visibility: Visibility
    ) -> None:
        self._note = note
        self._scheduler = scheduler
        self._visibility = visibility
        self._waiting: dict[str, _Waiting] = {}
        self._settled: dict[str, str] = {}
        self._queue: deque[Callable[[], Awaitable[None]]] = deque()
        self._signals = 0

    @property
    def busy(self) -> bool:
        return bool(self._queue)

    async def ask(
        self,
        request: Request,
        judge: Judge,
        notify: Callable[[Request], None],
        remind: timedelta | None = None,
    ) -> ApprovalDecided:
        """Wait until the request is settled. `judge` runs outside the workflow."""
        notify(request)
        waiting = _Waiting(request, judge, notify, asyncio.get_running_loop().create_future())
        self._waiting[request.id] = waiting
        self._note(ApprovalRequested(path=request.path, request=request))
        self._show()
        timers = []
        if request.expires_at:
            timers.append(spawn(self._at(request.expires_at, "expires", self._expire, waiting)))
        if request.escalates_at:
            timers.append(
                spawn(self._at(request.escalates_at, "escalates", self._escalate, waiting))
            )
        if remind:
            timers.append(spawn(self._keep_reminding(waiting, remind)))
        try:
            return await waiting.settled
        finally:
            for timer in timers:
                timer.cancel()
            self._settle(waiting, ApprovalDecided(request=waiting.request, outcome="withdrawn"))

    def replayed(self, event: Event) -> None:
        """Go by the id of a question that 0.1.0 recorded. It made ids from the wording."""
        if not isinstance(event, ApprovalRequested):
            return
        recorded = event.request
        if recorded.kind == "question" and recorded.id not in self._waiting:
            for id, waiting in list(self._waiting.items()):
                if waiting.request.step == recorded.step:
                    waiting.request, self._waiting[recorded.id] = recorded, self._waiting.pop(id)

    def receive(self, given: Json) -> None:
        self._enqueue(partial(self._take, unwrapped(given), self._signals))
        self._signals += 1

    def _enqueue(self, job: Callable[[], Awaitable[None]]) -> None:
        self._queue.append(job)
        if len(self._queue) == 1:
            spawn(self._work())

    async def _work(self) -> None:
        while self._queue:
            await self._queue[0]()
            self._queue.popleft()

    async def _at(
        self,
        due: datetime,
        what: str,
        job: Callable[[_Waiting], Awaitable[None]],
        waiting: _Waiting,
    ) -> None:
        request = waiting.request
        await workflow.sleep(due - request.requested_at, summary=f"{request.id} {what}")
        self._enqueue(partial(job, waiting))

    async def _expire(self, waiting: _Waiting) -> None:
        self._settle(waiting, ApprovalDecided(request=waiting.request, outcome="expired"))

    async def _escalate(self, waiting: _Waiting) -> None:
        if waiting.is_open:
            waiting.request = request = escalated(waiting.request)
            self._note(ApprovalEscalated(path=request.path, request=request))
            self._show()
            waiting.notify(request)

    async def _keep_reminding(self, waiting: _Waiting, every: timedelta) -> None:
        for number in range(1, _MOST_REMINDERS + 1):
            await workflow.sleep(every, summary=f"Remind of {waiting.request.id}")
            info = workflow.info()
            if (
                info.get_current_history_length() > _LONG_EVENTS
                or info.get_current_history_size() > _LONG_BYTES
            ):
                return
            self._enqueue(partial(self._remind, waiting, number))

    async def _remind(self, waiting: _Waiting, number: int) -> None:
        if waiting.is_open:
            waiting.notify(waiting.request.model_copy(update={"reminder": number}))

    async def _take(self, given: Json, index: int) -> None:
        if too_deep(given):
            self._ignore(given, f"The decision {TOO_DEEP}.")
            return
        try:
            decision = Decision.model_validate(given)
        except ValidationError as error:
            self._ignore(given, f"The decision is malformed: {explain(error)}.")
            return
        waiting = self._waiting.get(decision.id)
        problem = decision_problem(waiting.request, decision) if waiting else None
        ruling = Ruling(problem=problem)
        if waiting and not problem:
            ruling = await self._judge(waiting, decision, index)
        if not waiting or waiting.settled.done():
            unknown = f"The run has no open request {decision.id}."
            self._ignore(given, self._settled.get(decision.id, unknown))
        elif ruling.problem:
            self._ignore(given, ruling.problem)
        else:
            waiting.value = ruling.value
            self._apply(waiting, apply_decision(waiting.request, decision, ruling))

    async def _judge(self, waiting: _Waiting, decision: Decision, index: int) -> Ruling:
        request, info = waiting.request, workflow.info()
        overdue = _passed(request.expires_at)
        escalates_at = None if request.escalated else _passed(request.escalates_at)

        async def judge(activities: Activities) -> Ruling:
            # If no worker was up, the signal may be much older than it seems. Temporal knows.
            then = request
            if overdue or escalates_at or (decision.happened is False and request.may_land_until):
                history = HistoryReader(activities.client, info.workflow_id)
                sent_at = await history.signal_time(info.run_id, DECIDE_SIGNAL, index)
                if overdue and sent_at >= overdue:
                    return Ruling(problem=f"Request {request.id} had already expired.")
                if problem := too_early(request, decision, sent_at):
                    return Ruling(problem=problem)
                if escalates_at and sent_at >= escalates_at:
                    then = escalated(request)
            return await waiting.judge(activities, then, decision, waiting.value)

        try:
            return await self._scheduler.call_local(judge, Ruling, summary="Check a decision")
        except Unavailable as error:
            return Ruling(problem=f"{error} Send the decision again.")

    def _apply(self, waiting: _Waiting, event: ApprovalDecided | DecisionCounted) -> None:
        waiting.request = event.request
        if isinstance(event, ApprovalDecided):
            self._settle(waiting, event)
        else:
            self._note(event)
            self._show()

    def _settle(self, waiting: _Waiting, decided: ApprovalDecided) -> None:
        request = decided.request
        if self._waiting.pop(request.id, None):
            self._settled[request.id] = decided.standing
            self._note(decided.model_copy(update={"path": request.path}))
            self._show()
            if not waiting.settled.done():
                waiting.settled.set_result(decided)

    def _ignore(self, given: Any, reason: str) -> None:
        about: dict[str, Any] = sender_of(given)
        self._note(DecisionIgnored(reason=reason, **about))

    def _show(self) -> None:
        if not self._scheduler.abandoned:
            self._visibility.wait_for([waiting.request for waiting in self._waiting.values()])
