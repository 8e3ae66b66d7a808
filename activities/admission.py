"""What a call must pass in its activity, just before its body: pauses, quotas and its key."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal

from temporalio import activity

from surefoot.approvals.keys import business_key, quota_amount, quota_key
from surefoot.controls.key_state import Holder, KeyCall
from surefoot.controls.pauses import Subject
from surefoot.controls.quotas import SECONDS_TO_SETTLE, QuotaLog, Refusal, Reservation
from surefoot.controls.registry import Controls
from surefoot.definitions.tool_definition import ToolContext, ToolDefinition, ToolQuota
from surefoot.errors import ToolError
from surefoot.records.base import JsonObject
from surefoot.records.tool_errors import QUOTA_EXCEEDED
from surefoot.records.wire import ToolInput, ToolOutcome


class NotAdmitted(Exception):
    def __init__(self, outcome: ToolOutcome) -> None:
        self.outcome = outcome


class Admission:
    def __init__(
        self, controls: Controls, tool: ToolDefinition, call: ToolInput, context: ToolContext
    ) -> None:
        self._controls, self._tool, self._call, self._context = controls, tool, call, context
        self._info = activity.info()
        self._reserved: list[tuple[QuotaLog, Reservation]] = []

    async def admit(self, values: JsonObject, within: timedelta) -> None:
        """Raises `NotAdmitted`. The call takes effect `within` that time, or not at all."""
        ends = self._controls.now() + within
        await self.check_pauses()
        if self._call.action != "call":
            return
        try:
            key = await business_key(self._tool, self._context, values)
            for quota in self._tool.quotas:
                await self._reserve(quota, values, ends)
            if (key and key.text != self._call.business_key) or not await self._begin(ends):
                # A deploy has changed the key, or it is no longer held. The run claims it anew.
                raise NotAdmitted(ToolOutcome(status="policy", spec=self._tool.spec, reread=True))
        except NotAdmitted:
            raise
        except ToolError as error:
            raise NotAdmitted(ToolOutcome(status="error", error=str(error))) from None
        except Exception as error:
            raise _unsure(error) from None

    async def check_pauses(self) -> None:
        call, info = self._call, self._info
        if not call.writes:
            return
        subject = Subject.of(call, info.task_queue, info.workflow_id or "", info.workflow_type)
        try:
            pause = await self._controls.pauses(subject.task_queue).holding(subject)
        except Exception as error:
            raise _unsure(error) from None
        if pause:
            raise NotAdmitted(ToolOutcome(status="later", held_by="pause", error=pause.awaited))

    async def settle(self, *, happened: bool | None) -> None:
        """`None` if nobody knows."""
        with suppress(Exception):
            async with asyncio.timeout(SECONDS_TO_SETTLE):
                for log, reservation in self._reserved:
                    used = reservation.amount if happened else Decimal()
                    await log.settle(reservation.id, None if happened is None else used)

    async def _reserve(self, each: ToolQuota, values: JsonObject, ends: datetime) -> None:
        quota, call, context = each.quota, self._call, self._context
        amount = await quota_amount(each, context, values)
        reservation = Reservation(
            # Each attempt at a read counts. Those at any other call take effect once between them.
            id=call.key if call.writes else f"{call.key}-{context.attempt}",
            name=quota.name,
            key=await quota_key(each, context, values),
            amount=amount,
            limit=Decimal(str(quota.limit)),
            per=quota.per,
            ends=ends,
        )
        log = self._controls.quota(reservation.name, reservation.key)
        if refusal := await log.reserve(reservation):
            raise NotAdmitted(
                _over_quota(reservation, refusal, self._controls.now(), wait=quota.wait)
            )
        self._reserved.append((log, reservation))

    async def _begin(self, ends: datetime) -> bool:
        call, info = self._call, self._info
        if call.business_key is None:
            return True
        holder = Holder(
            run_id=info.workflow_id or "", execution=info.workflow_run_id or "", step=call.step
        )
        begun = KeyCall(holder=holder, idempotency_key=call.key, args=call.args, ends=ends)
        return await self._controls.key(call.tool, call.business_key).begin(begun)


def _over_quota(wanted: Reservation, refusal: Refusal, now: datetime, *, wait: bool) -> ToolOutcome:
    if wait and wanted.may_fit:
        awaited = f"room in {wanted.quota}"
        return ToolOutcome(status="later", held_by="quota", error=awaited, after=refusal.room_in)
    said = refusal.describe(wanted, now, "{:,f}".format)
    return ToolOutcome(status="error", error=said, error_kind=QUOTA_EXCEEDED)


def _unsure(error: Exception) -> NotAdmitted:
    said = f"Its pauses, quotas or key could not be checked. {error}"
    return NotAdmitted(ToolOutcome(status="later", error=said))
