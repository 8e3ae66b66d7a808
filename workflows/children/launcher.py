"""Seeing one child run to its end: started, or found under its id, or retried."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from pydantic import BaseModel
from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import (
    ApplicationError,
    ChildWorkflowError,
    FailureError,
    WorkflowAlreadyStartedError,
)

from surefoot.errors import UsageError
from surefoot.records import wire
from surefoot.records.base import canonical, one_line
from surefoot.records.children import MAX_OPEN_CHILDREN, ChildPlan, Outcome, Tally
from surefoot.records.markdown import plain
from surefoot.records.models import Usage
from surefoot.records.payloads import pack, pack_json, unpack
from surefoot.workflows.gates.budget import Budget
from surefoot.workflows.runtime.state import RunState
from surefoot.workflows.runtime.tasks import is_cancelled, spawn, wait_through_cancels

R = TypeVar("R", bound=BaseModel)

# Retries hold no worker and add no event, so this is also how a run that is open is waited for.
_UNTIL_IT_ANSWERS = RetryPolicy(
    initial_interval=timedelta(milliseconds=200),
    backoff_coefficient=1.5,
    maximum_interval=timedelta(minutes=1),
)


@dataclass(frozen=True)
class Launcher:
    run: RunState
    budgets: Sequence[Budget]
    name: str
    plan: ChildPlan
    common: wire.Start
    """The input of each child, but for its task."""

    async def child(
        self, item: wire.Item, begun: Callable[[], object] = bool
    ) -> tuple[Outcome, Tally]:
        """`begun` is called once a run has the item's id."""
        id = item.id
        own = {name: value for name, value in item if name != "id"}
        start = first = self.common.model_copy(update=own)
        while not (ending := await self.execute(id, start, begun)):
            if is_cancelled():
                raise asyncio.CancelledError
            found = await self._look_up(item.id, first)
            if found.outcome:
                return found.outcome, found.tally
            id, start = found.next or (item.id, first)
        outcome = ending.outcome(id)
        return outcome, Tally.with_writes(outcome, ending.children) + Tally(usage=ending.usage)

    async def execute(
        self, id: str, start: wire.Start, begun: Callable[[], object]
    ) -> wire.Ending | None:
        """Run a child workflow, unless the id is taken. A cancel is passed on, and waited out."""
        leases, given = self.run.leases, pack(start)
        await self.run.scheduler.make_room_for(given)
        self.run.lifecycle.check_open()
        if id in leases.open:
            begun()
            return None
        if len(leases.open) >= MAX_OPEN_CHILDREN:
            raise UsageError(
                f"A run can have {MAX_OPEN_CHILDREN:,} child runs open. For more, use ctx.map."
            )
        leases.add(id, self.budgets)
        ending = None
        try:
            await wait_through_cancels(starting := spawn(self._start(id, start, given)))
            begun()
            if handle := starting.result():
                ending = await _ending(handle)
        finally:
            leases.settle(id, ending.usage if ending else Usage())
        return ending

    async def _start(
        self, id: str, start: wire.Start, given: RawValue
    ) -> workflow.ChildWorkflowHandle[object, RawValue] | None:
        memo = wire.Memo.of(start, start.caller)
        summary = f"A batch of {len(start.batch.items)} items" if start.batch else memo.task
        with suppress(WorkflowAlreadyStartedError):
            return await workflow.start_child_workflow(
                self.name,
                given,
                id=id,
                result_type=RawValue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                # Temporal's default would terminate it, in the middle of a write and with no undo.
                parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
                memo={wire.MEMO_KEY: pack(memo)},
                static_summary=plain(one_line(summary, 90)),
            )
        return None

    async def _look_up(self, id: str, start: wire.Start) -> wire.Found:
        asked = pack(wire.LookUp(id=id, name=self.name, start=start, plan=self.plan))
        await self.run.scheduler.make_room_for(asked)
        try:
            return await _read(wire.LOOK_UP_ACTIVITY, asked, wire.Found, f"Look up {id}")
        except FailureError:
            raise asyncio.CancelledError from None  # No other failure ends its retries.


async def _ending(handle: workflow.ChildWorkflowHandle[object, RawValue]) -> wire.Ending:
    async def cancel() -> None:
        # Cancelling the handle itself would lose a result that has just come in.
        with suppress(FailureError):
            await workflow.get_external_workflow_handle(handle.id).cancel()

    if is_cancelled():
        spawn(cancel())
    await wait_through_cancels(handle, lambda: spawn(cancel()))
    try:
        return unpack(wire.Ending, handle.result())
    except ChildWorkflowError as error:
        if isinstance(error.cause, ApplicationError) and error.cause.details:
            return wire.Ending.model_validate(error.cause.details[0])
    # Temporal tells a parent nothing about a child that was cancelled or terminated.
    id = pack_json(canonical(handle.id))
    reading = spawn(_read(wire.ENDING_ACTIVITY, id, wire.Ending, f"Read how {handle.id} ended"))
    await wait_through_cancels(reading)
    return reading.result()


async def _read(activity: str, given: RawValue, result: type[R], summary: str) -> R:
    raw = await workflow.execute_activity(
        activity,
        given,
        result_type=RawValue,
        start_to_close_timeout=timedelta(minutes=1),
        retry_policy=_UNTIL_IT_ANSWERS,
        summary=plain(one_line(summary, 120)),
    )
    return unpack(result, raw)
