"""Sending a decision, and finding out what became of it."""

from __future__ import annotations

import asyncio
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from surefoot.approvals.decisions import decision_problem
from surefoot.errors import DecisionError, Unavailable, UsageError
from surefoot.history.cursor import HistoryCursor
from surefoot.history.projection import Projection
from surefoot.records import events as ev
from surefoot.records.base import checked_json
from surefoot.records.payloads import pack_json
from surefoot.records.requests import Decision, Request
from surefoot.records.validation_errors import explain
from surefoot.records.wire import DECIDE_SIGNAL

Receipt = Literal["applied", "queued"]

Key = Any
"""The path of a private Ed25519 key, or a loaded `Ed25519PrivateKey`."""

_A_MOMENT = 4.0


class DecisionSender:
    """Of one run. While requests stay open, each decision reads on from where the last stopped."""

    def __init__(self, client: Client, run_id: str) -> None:
        self._client, self._id = client, run_id
        self._idle: HistoryCursor | None = None

    async def send(self, request_id: str, key: Key, **fields: Any) -> Receipt:
        history = await self._caught_up()
        request = _open_request(history.projection, request_id)
        decision = _checked(request, fields)
        if key is not None:
            decision = _signed(self._client.namespace, request, decision, key)
        try:
            signal = pack_json(decision.model_dump_json(exclude_unset=True))
            await self._client.get_workflow_handle(self._id).signal(DECIDE_SIGNAL, signal)
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                _open_request((await self._caught_up()).projection, request_id)
            raise Unavailable(f"Temporal did not take the decision: {error.message}") from None
        with suppress(TimeoutError, Unavailable):
            async with asyncio.timeout(_A_MOMENT):
                receipt = await _fate(history, decision)
            if history.projection.pending:
                self._idle = history
            return receipt
        return "queued"

    async def _caught_up(self) -> HistoryCursor:
        history, self._idle = self._idle, None
        if history is None or not await history.catch_up():
            await (history := HistoryCursor(self._client, self._id)).catch_up()
        return history


def _checked(request: Request, fields: dict[str, Any]) -> Decision:
    if fields.get("revision") is None:
        fields["revision"] = request.revision
    given = checked_json(fields, "The decision")
    try:
        decision = Decision(id=request.id, decision_id=uuid.uuid4().hex, **given)
    except ValidationError as error:
        raise UsageError(f"The decision is not valid: {explain(error)}.") from None
    if problem := decision_problem(request, decision):
        raise DecisionError(problem)
    return decision


def _open_request(projection: Projection, request_id: str) -> Request:
    if request_id in projection.pending:
        return projection.pending[request_id]
    for event in reversed(projection.events):
        if isinstance(event, ev.ApprovalDecided) and event.request.id == request_id:
            raise DecisionError(event.standing)
    if projection.ending:
        raise DecisionError(f"Run {projection.run_id} has ended, and has no request {request_id}.")
    known = ", ".join(projection.pending) or "none"
    raise DecisionError(f"Run {projection.run_id} has no request {request_id}. Open now: {known}.")


def _signed(namespace: str, request: Request, decision: Decision, key: Key) -> Decision:
    from surefoot.approvals.signatures import private_key, sign, statement

    loaded = private_key(key) if isinstance(key, str | Path) else key
    signature = sign(statement(namespace, request, decision), loaded)
    return decision.model_copy(update={"signature": signature})


async def _fate(history: HistoryCursor, decision: Decision) -> Receipt:
    while (events := await history.advance()) is not None:
        for event in events:
            if getattr(event, "decision_id", None) == decision.decision_id:
                if isinstance(event, ev.DecisionIgnored):
                    raise DecisionError(event.reason)
                return "applied"
    _open_request(history.projection, decision.id)
    return "queued"
