"""Sending an event to a run."""

from __future__ import annotations

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.converter import WorkflowSerializationContext
from temporalio.service import RPCError, RPCStatusCode

from surefoot.errors import SurefootError, Unavailable, UsageError
from surefoot.history.decoder import decode
from surefoot.history.memos import retry_of
from surefoot.history.reader import HistoryReader
from surefoot.records.answers import counted_events
from surefoot.records.notifications import Notification
from surefoot.records.payloads import pack, unpack
from surefoot.records.wire import MEMO_KEY, NOTIFY_SIGNAL, Memo

_OPEN = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


async def notify(client: Client, run_id: str, event: Notification) -> None:
    if not (refusal := await _send(client, run_id, event)):
        return
    run = await HistoryReader(client, run_id).read()
    # A webhook knows only the id that it was given, and a retry has taken that run's place.
    if run.ending and (retry := await retry_of(client, run_id)):
        await notify(client, retry, event)
    # Whoever delivers an event again should hear that it has arrived, also once it ended the run.
    elif not (event.key and any(event.key == e.key for e in counted_events(run.events).values())):
        raise refusal


async def _send(client: Client, run_id: str, event: Notification) -> SurefootError | None:
    handle = client.get_workflow_handle(run_id)
    ended = UsageError(
        f"Run {run_id} has ended, so it did not get the event {event.name!r}. "
        "Unless it completed, you can retry it and send the event again. If a fork took its "
        "place, notify that."
    )
    try:
        description = await handle.describe()
        if description.status not in _OPEN:
            return ended
        if MEMO_KEY in (memo := description.raw_info.memo.fields):
            context = WorkflowSerializationContext(namespace=client.namespace, workflow_id=run_id)
            (raw,) = await decode(client, [memo[MEMO_KEY]], context)
            if (full := unpack(Memo, raw).full) and (why := full.refusal(event)):
                return Unavailable(f"Run {run_id} did not get the event {event.name!r}. {why}")
        await handle.signal(NOTIFY_SIGNAL, pack(event))
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return ended
        raise Unavailable(
            f"Temporal did not take the event for run {run_id}: {error.message}"
        ) from None
    return None
