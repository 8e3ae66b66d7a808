"""Runs that follow the same run cannot see each other's writes, so each claims its calls here.

Each call of a conversation has a workflow, whose history lists the claims in order: the first is
its input and the others are signals. It is only a record, so no worker ever runs it.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import timedelta

from temporalio.client import Client
from temporalio.converter import WorkflowSerializationContext
from temporalio.exceptions import WorkflowAlreadyStartedError

from surefoot.errors import RunNotFound
from surefoot.history.decoder import decode
from surefoot.history.reader import HistoryReader
from surefoot.records import wire
from surefoot.records.base import digest
from surefoot.records.identity import CallKeys, call_digest
from surefoot.records.payloads import pack, unpack
from surefoot.records.results import Write
from surefoot.records.wire import Claim, Claimed, Similar

# A workflow that has ended would be deleted with the namespace's retention.
# The timeout counts from the start, not from the end of the delay.
_KEPT_FOR = timedelta(days=400)


async def claim(
    client: Client,
    conversation: str,
    keys: Sequence[str],
    mine: Claim,
    call: Similar,
    known: Collection[str],
) -> Claimed:
    """Claim a call, and find the same calls of runs not `known` that came first or have begun."""
    others: dict[Claim, bool] = {}
    for key in keys:
        claims = await _enter(client, _id(conversation, key), mine)
        position = claims.index(mine)
        for index, other in enumerate(claims):
            if other.run_id not in known:
                others[other] = others.get(other, False) or index < position
    found = [await _fate(client, other, call, first=first) for other, first in others.items()]
    return Claimed(others=tuple({(s.run_id, s.step): s for s in found if s}.values()))


async def claim_made(client: Client, conversation: str, writes: Sequence[Write]) -> None:
    """Claim calls that were made before a run had children, so that the children find them."""
    for write in writes:
        if write.effect == "irreversible" and not write.reused:
            keys = CallKeys.of(write.tool, write.args, write.given)
            made = Claim(run_id=write.run_id, execution="", step=write.step, call=keys.exact)
            for key in keys.validated, keys.given:
                await _enter(client, _id(conversation, key), made)


def _id(conversation: str, key: str) -> str:
    return f"surefoot-claim-{digest(f'{conversation} {key}')}"


async def _enter(client: Client, id: str, mine: Claim) -> list[Claim]:
    try:
        await client.start_workflow(
            wire.CLAIM_WORKFLOW,
            pack(mine),
            id=id,
            task_queue=wire.CLAIM_QUEUE,
            start_delay=_KEPT_FOR,
            execution_timeout=_KEPT_FOR,
        )
    except WorkflowAlreadyStartedError:
        if mine in (claims := await _claims(client, id)):
            return claims
        await client.get_workflow_handle(id).signal(wire.CLAIM_SIGNAL, pack(mine))
        return await _claims(client, id)
    return [mine]


async def _claims(client: Client, id: str) -> list[Claim]:
    payloads = [
        payload
        async for entry in client.get_workflow_handle(id).fetch_history_events()
        for payload in (
            *entry.workflow_execution_started_event_attributes.input.payloads,
            *entry.workflow_execution_signaled_event_attributes.input.payloads,
        )
    ]
    context = WorkflowSerializationContext(namespace=client.namespace, workflow_id=id)
    return [unpack(Claim, raw) for raw in await decode(client, payloads, context)]


async def _fate(client: Client, other: Claim, call: Similar, *, first: bool) -> Similar | None:
    """`None` if the other call is known to have changed nothing, or must itself look out."""
    theirs = call.model_copy(update={"run_id": other.run_id, "step": other.step})
    try:
        run = await HistoryReader(client, other.run_id).read(other.execution)
    except RunNotFound:
        note = "Temporal no longer keeps that run"
        return theirs.model_copy(update={"state": "unknown", "note": note})
    if write := next((each for each in run.writes if each.step == other.step), None):
        # An edit may have made another call of it.
        return Similar.of(write) if call_digest(write.tool, write.args) == other.call else None
    step = run.tools.get(other.step)
    return theirs if first and not (run.ending or (step and step.finished_at)) else None
