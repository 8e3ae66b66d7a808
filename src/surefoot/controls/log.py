"""An append-only log, kept as the history of a workflow that never runs.

The workflow's input is the first entry, and each signal is another. Temporal puts them in order and
stamps their time, so all who read the log come to the same conclusions, and none needs a worker.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.common import RawValue, WorkflowIDReusePolicy
from temporalio.converter import WorkflowSerializationContext
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from surefoot.errors import Unavailable
from surefoot.history.decoder import decode
from surefoot.records.limits import LONGEST_WAIT
from surefoot.records.payloads import pack
from surefoot.records.wire import LOG_QUEUE, LOG_SIGNAL, LOG_WORKFLOW

_CLOSING = ("workflow_execution_terminated", "workflow_execution_timed_out")


@dataclass(frozen=True)
class Contents:
    execution: str
    is_open: bool
    entries: list[tuple[RawValue, datetime]]


class Log:
    def __init__(self, client: Client, id: str) -> None:
        self._client, self.id = client, id

    async def create(
        self, first: BaseModel, *, keep: timedelta | None = None, again: bool = True
    ) -> bool:
        """False if the log exists. With `again`, one that has been closed does not count.

        It stays open for `keep`, or for ever: Temporal deletes what is closed after its retention.
        """
        policies = WorkflowIDReusePolicy
        with self._explaining(), suppress(WorkflowAlreadyStartedError):
            await self._client.start_workflow(
                LOG_WORKFLOW,
                pack(first),
                id=self.id,
                task_queue=LOG_QUEUE,
                id_reuse_policy=policies.ALLOW_DUPLICATE if again else policies.REJECT_DUPLICATE,
                start_delay=keep or LONGEST_WAIT,
                execution_timeout=keep,
            )
            return True
        return False

    async def append(self, entry: BaseModel, execution: str | None = None) -> bool:
        """False if the log, or that execution of it, is not open."""
        with self._explaining():
            handle = self._client.get_workflow_handle(self.id, run_id=execution)
            await handle.signal(LOG_SIGNAL, pack(entry))
            return True
        return False

    async def read(self, *, skip: int = 0) -> Contents | None:
        """The entries after the first `skip`, if there is such a log."""
        with self._explaining():
            events = (await self._client.get_workflow_handle(self.id).fetch_history()).events
            started = events[0].workflow_execution_started_event_attributes
            found = [(started.input.payloads[0], events[0])] + [
                (payload, event)
                for event in events
                for payload in event.workflow_execution_signaled_event_attributes.input.payloads
            ]
            raws = await self._decode([payload for payload, _ in found[skip:]])
            times = (event.event_time.ToDatetime(UTC) for _, event in found[skip:])
            is_open = not (events[-1].WhichOneof("attributes") or "").startswith(_CLOSING)
            entries = list(zip(raws, times, strict=True))
            return Contents(started.original_execution_run_id, is_open, entries)
        return None

    async def follow(self) -> AsyncIterator[RawValue]:
        """Each entry, as soon as it is there, until the log is closed."""
        handle = self._client.get_workflow_handle(self.id)
        with self._explaining():
            async for event in handle.fetch_history_events(wait_new_event=True):
                first = event.workflow_execution_started_event_attributes.input.payloads
                later = event.workflow_execution_signaled_event_attributes.input.payloads
                for entry in await self._decode([*first, *later]):
                    yield entry

    async def close(self, execution: str | None = None) -> None:
        with self._explaining():
            handle = self._client.get_workflow_handle(self.id, run_id=execution)
            await handle.terminate(reason="Surefoot no longer needs this log")

    async def _decode(self, payloads: list[Payload]) -> list[RawValue]:
        namespace = self._client.namespace
        context = WorkflowSerializationContext(namespace=namespace, workflow_id=self.id)
        return await decode(self._client, payloads, context) if payloads else []

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Leaves the block quietly if there is no such log."""
        try:
            yield
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise Unavailable(
                    f"Temporal did not answer about {self.id}: {error.message}"
                ) from None
