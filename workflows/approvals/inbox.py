"""A run's open requests, and what becomes of each `decide` signal."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import ValidationError
from temporalio import workflow

from surefoot.activities.dispatch import Activities
from surefoot.approvals.decisions import apply_decision, decision_problem, too_early
from surefoot.approvals.policy import Ruling
from surefoot.errors import Unavailable
from surefoot.history.reader import HistoryReader
from surefoot.records.base import TOO_DEEP, Json, parse_json, too_deep
from surefoot.records.events import (
    ApprovalDecided,
    ApprovalRequested,
    DecisionCounted,
    DecisionIgnored,
    Event,
)
from surefoot.records.requests import Decision, Request
from surefoot.records.validation_errors import explain
from surefoot.records.wire import DECIDE_SIGNAL
from surefoot.workflows.runtime.parts import Transient
from surefoot.workflows.runtime.scheduler import Scheduler
from surefoot.workflows.runtime.tasks import spawn
from surefoot.workflows.runtime.visibility import Visibility

Judge = Callable[[Activities, Request, Decision, Json], Awaitable[Ruling]]
"""Its last argument is the value of the last ruling that counted."""


@dataclass
class _Waiting:
    request: Request
    judge: Judge
    settled: asyncio.Future[ApprovalDecided]
    value: Json = None


class Inbox(Transient):
    """Signals and expiries are dealt with one at a time, in the order in which they came."""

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

    async def ask(self, request: Request, judge: Judge) -> ApprovalDecided:
        """Wait until the request is settled. `judge` runs outside the workflow."""
        waiting = _Waiting(request, judge, asyncio.get_running_loop().create_future())
        self._waiting[request.id] = waiting
        self._note(ApprovalRequested(path=request.path, request=request))
        self._show()
        timer = spawn(self._expire(waiting)) if request.expires_at else None
        try:
            return await waiting.settled
        finally:
            if timer:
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
        self._enqueue(partial(self._take, given, self._signals))
        self._signals += 1

    def _enqueue(self, job: Callable[[], Awaitable[None]]) -> None:
        self._queue.append(job)
        if len(self._queue) == 1:
            spawn(self._work())

    async def _work(self) -> None:
        while self._queue:
            await self._queue[0]()
            self._queue.popleft()

    async def _expire(self, waiting: _Waiting) -> None:
        async def expire() -> None:
            self._settle(waiting, ApprovalDecided(request=waiting.request, outcome="expired"))

        request = waiting.request
        assert request.expires_at
        timeout = request.expires_at - request.requested_at
        await workflow.sleep(timeout, summary=f"{request.id} expires")
        self._enqueue(expire)

    async def _take(self, given: Json, index: int) -> None:
        if isinstance(given, str):
            (given,) = parse_json(given) or (given,)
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
        request, info, now = waiting.request, workflow.info(), workflow.now()
        overdue = request.expires_at if request.expires_at and now >= request.expires_at else None

        async def judge(activities: Activities) -> Ruling:
            # If no worker was up, the signal may be much older than it seems. Temporal knows.
            if overdue or (decision.happened is False and request.may_land_until):
                history = HistoryReader(activities.client, info.workflow_id)
                sent_at = await history.signal_time(info.run_id, DECIDE_SIGNAL, index)
                if overdue and sent_at >= overdue:
                    return Ruling(problem=f"Request {request.id} had already expired.")
                if problem := too_early(request, decision, sent_at):
                    return Ruling(problem=problem)
            return await waiting.judge(activities, request, decision, waiting.value)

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
        fields = {"request_id": "id", "by": "by", "decision_id": "decision_id"}
        said = given if isinstance(given, dict) else {}
        about = {
            to: said[key][:200] for to, key in fields.items() if isinstance(said.get(key), str)
        }
        self._note(DecisionIgnored(reason=reason, **about))

    def _show(self) -> None:
        if not self._scheduler.abandoned:
            self._visibility.wait_for([waiting.request for waiting in self._waiting.values()])
