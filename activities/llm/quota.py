"""`Model(quota=)`: a call reserves the most that it can cost, and settles what it did cost."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from functools import partial

from temporalio import activity

from surefoot.approvals.keys import key_from
from surefoot.controls.quotas import SECONDS_TO_SETTLE, Reservation
from surefoot.controls.registry import Controls
from surefoot.definitions.parameters import signature_of
from surefoot.definitions.signatures import Callback
from surefoot.definitions.tool_definition import ToolContext
from surefoot.errors import ToolError, Unavailable
from surefoot.records.base import JsonObject, digest
from surefoot.records.controls import ModelQuota
from surefoot.records.models import Model
from surefoot.records.wire import ModelInput, ModelOutcome


async def with_quota_key(model: Model, declared: Model | None, caller: JsonObject | None) -> Model:
    """The resolved model, with the key of its quota for this caller."""
    if not (model.quota and model.quota.keyed):
        return model
    what = f"`key` of quota {model.quota.name}"
    function = ((declared and declared.quota) or model.quota).key_function
    found = {"problem": f"{what} is a function, so the model must be declared in the app's code."}
    if function:
        context = ToolContext(caller=caller, run_id=activity.info().workflow_id or "")
        key = Callback(function, takes_context=bool(signature_of(function).parameters))
        try:
            found = {"key": await key_from(key, what, context, {})}
        except ToolError as error:
            found = {"problem": str(error)}
    return model.model_copy(update={"quota": model.quota.model_copy(update=found)})


async def within_quota(
    controls: Controls,
    quota: ModelQuota,
    asked: ModelInput,
    call: Callable[[], Awaitable[ModelOutcome]],
) -> ModelOutcome:
    info, log = activity.info(), controls.quota(quota.name, quota.key)
    wanted = Reservation(
        # An attempt that was lost with its worker may have been paid for, and stays counted.
        id=digest(f"{info.workflow_run_id} {info.activity_id} {info.started_time} {info.attempt}"),
        amount=_dollars(asked.dollars),
        ends=controls.now() + (info.start_to_close_timeout or timedelta()),
        **quota.model_dump(include={"name", "key", "limit", "per"}),
    )
    put_off = partial(ModelOutcome, fingerprint=asked.fingerprint)
    try:
        refusal = await log.reserve(wanted)
    except Unavailable as error:
        return put_off(error=f"Its quota could not be checked. {error}", later=asked.may_wait)
    if refusal:
        # Calls in flight mostly cost far less than they reserve, so they are always waited for.
        may_fit_soon = refusal.used - refusal.in_flight + wanted.amount <= wanted.limit
        if may_fit_soon or (quota.wait and wanted.may_fit):
            awaited = f"room in {wanted.quota}"
            return put_off(over_quota=True, later=True, error=awaited, room_in=refusal.room_in)
        said = refusal.describe(wanted, controls.now(), "${:,.4f}".format)
        return put_off(over_quota=True, error=said, kind="quota")
    used = None
    try:
        outcome = await call()
        used = _dollars(outcome.usage.cost_usd or 0)
        return outcome
    finally:
        with suppress(Exception):
            await asyncio.wait_for(log.settle(wanted.id, used), SECONDS_TO_SETTLE)


def _dollars(amount: float) -> Decimal:
    return Decimal(f"{amount:.9f}").normalize()
