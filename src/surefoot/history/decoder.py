"""Turning Temporal's history entries into the records of a `Projection`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import WorkflowTaskFailedCause
from temporalio.api.history.v1 import (
    ActivityTaskScheduledEventAttributes,
    HistoryEvent,
    MarkerRecordedEventAttributes,
)
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.converter import (
    ActivitySerializationContext,
    SerializationContext,
    WorkflowSerializationContext,
)

from surefoot.errors import UsageError
from surefoot.history.archive import Archives
from surefoot.history.projection import Projection
from surefoot.records import wire
from surefoot.records.base import FORMAT
from surefoot.records.events import Event
from surefoot.records.payloads import read_start, unpack, unpack_json
from surefoot.records.wire import step_of
from surefoot.storage.encryption import Encryption

_STALLS = (
    WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_NON_DETERMINISTIC_ERROR,
    WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_WORKFLOW_WORKER_UNHANDLED_FAILURE,
)


async def decode(
    client: Client, payloads: Sequence[Payload], context: SerializationContext
) -> list[RawValue]:
    """The payloads as they were before the client's codec and the store."""
    converter = client.data_converter
    only_ours = isinstance(converter.payload_codec, Encryption | None)
    if only_ours and all(each.metadata.get("encoding") == b"json/plain" for each in payloads):
        return [RawValue(payload) for payload in payloads]
    return await converter.with_context(context).decode(payloads, [RawValue] * len(payloads))


class HistoryDecoder:
    """Decodes one run's entries, in order, and tells its projection of them."""

    def __init__(self, client: Client, run_id: str, *, with_archive: bool = True) -> None:
        """Without the archive, the projection lacks the writes and sources that are only there."""
        self._client = client
        self._id = run_id
        self._with_archive = with_archive
        self._context = WorkflowSerializationContext(namespace=client.namespace, workflow_id=run_id)
        self._scheduled: dict[int, ActivityTaskScheduledEventAttributes] = {}
        self._sleeping: dict[int, timedelta] = {}
        self.projection = Projection(run_id)
        self.queue = ""

    async def take(self, entry: HistoryEvent) -> list[Event]:
        """Fold in the next entry of the history, and return the events that it brings."""
        projection, at = self.projection, entry.event_time.ToDatetime(UTC)
        known = len(projection.events)
        kind = entry.WhichOneof("attributes") or ""
        attributes: Any = getattr(entry, kind, None)
        match kind.removesuffix("_event_attributes"):
            case "workflow_execution_started":
                raws = await decode(self._client, attributes.input.payloads, self._context)
                given: Any = unpack_json(raws[0]) if raws else None
                self.queue = attributes.task_queue.name
                self._sleeping.clear()
                try:
                    start = read_start(given)
                except UsageError:
                    follows = given["follows"] if isinstance(given.get("follows"), str) else None
                    start = wire.Start(surefoot=FORMAT, task=given, follows=follows)
                carry = start.carry
                if carry and carry.archived and self._with_archive and not projection.events:
                    contents = await Archives(self._client).read(self._id, carry.archived.key)
                    start = start.model_copy(update={"carry": contents.put_back(carry)})
                projection.first_execution = attributes.first_execution_run_id
                projection.started(at, attributes.workflow_type.name, start, given)
            case "activity_task_scheduled":
                self._scheduled[entry.event_id] = attributes
                await self._take_scheduled(at, attributes)
            case "activity_task_completed":
                await self._take_completed(
                    at,
                    self._scheduled.pop(attributes.scheduled_event_id),
                    attributes.result.payloads,
                )
            case "marker_recorded" if "result" in attributes.details:
                await self._take_marker(at, attributes)
            # The run's own timers have a summary. One with none is a flow's sleep.
            case "timer_started" if not entry.user_metadata.HasField("summary"):
                self._sleeping[entry.event_id] = attributes.start_to_fire_timeout.ToTimedelta()
            case "timer_fired" if attributes.started_event_id in self._sleeping:
                projection.slept(self._sleeping.pop(attributes.started_event_id))
            case "workflow_task_failed" if attributes.cause in _STALLS:
                failure = await self._client.data_converter.decode_failure(attributes.failure)
                projection.stalled = str(failure)
            case "workflow_task_completed":
                projection.stalled, projection.cancel_queued = None, False
            case "workflow_execution_completed" | "workflow_execution_failed":
                projection.ended(at, await self._ending_in(entry), "failed")
            case "workflow_execution_cancel_requested":
                projection.cancelled_by = attributes.external_workflow_execution.workflow_id or None
                projection.cancel_queued = True
            case "workflow_execution_canceled":
                projection.ended(at, None, "cancelled")
            case "workflow_execution_terminated" | "workflow_execution_timed_out":
                projection.ended(at, None, "terminated")
        return projection.events[known:]

    async def _take_scheduled(
        self, at: datetime, scheduled: ActivityTaskScheduledEventAttributes
    ) -> None:
        raws = await self.decode_activity(
            scheduled.input.payloads,
            scheduled.activity_type.name,
            scheduled.activity_id,
            scheduled.task_queue.name,
        )
        if not raws or not scheduled.activity_id.startswith("step-"):
            return
        for notes in raws[1:]:
            self.projection.noted(unpack(wire.Notes, notes))
        if scheduled.activity_type.name == wire.MODEL_ACTIVITY:
            self.projection.model_asked(at, unpack(wire.ModelInput, raws[0]))
        else:
            self.projection.tool_asked(at, unpack(wire.ToolInput, raws[0]))

    async def _take_completed(
        self,
        at: datetime,
        scheduled: ActivityTaskScheduledEventAttributes,
        result: Sequence[Payload],
    ) -> None:
        step = step_of(scheduled.activity_id)
        if step is None:
            return
        name = scheduled.activity_type.name
        (raw,) = await self.decode_activity(
            result, name, scheduled.activity_id, scheduled.task_queue.name
        )
        if name == wire.MODEL_ACTIVITY:
            self.projection.model_answered(at, step, unpack(wire.ModelOutcome, raw))
        else:
            self.projection.tool_answered(at, step, unpack(wire.ToolOutcome, raw))

    async def _take_marker(self, at: datetime, marker: MarkerRecordedEventAttributes) -> None:
        if marker.marker_name != "core_local_activity":
            return
        about = json.loads(marker.details["data"].payloads[0].data)
        name, activity_id = about["activity_type"], about["activity_id"]
        step = step_of(activity_id)
        if step is None and (name == wire.CHECK_ACTIVITY or name not in wire.LOCAL_CALLS):
            return
        payloads = marker.details["result"].payloads
        (raw,) = await self.decode_activity(payloads, name, activity_id, self.queue, local=True)
        if step is not None and name == wire.MODEL_ACTIVITY:
            outcome = unpack(wire.ModelOutcome, raw)
            assert outcome.local
            self.projection.model_asked(outcome.local.started_at, outcome.local.asked)
            self.projection.model_answered(outcome.local.finished_at, step, outcome)
        elif step is not None:
            self.projection.tool_answered(at, step, unpack(wire.ToolOutcome, raw))
        elif name == wire.BEGIN_ACTIVITY:
            self.projection.set_up(unpack(wire.RunSetup, raw))
        elif name == wire.REUSE_ACTIVITY:
            self.projection.reused(at, unpack(wire.Reused, raw))
        else:
            self.projection.noted(unpack(wire.Notes, raw))

    async def decode_activity(
        self, payloads: Sequence[Payload], name: str, id: str, queue: str, *, local: bool = False
    ) -> list[RawValue]:
        context = ActivitySerializationContext(
            namespace=self._client.namespace,
            workflow_id=self._id,
            workflow_type=self.projection.name,
            activity_type=name,
            activity_id=id,
            activity_task_queue=queue,
            is_local=local,
        )
        return await decode(self._client, payloads, context)

    async def _ending_in(self, entry: HistoryEvent) -> wire.Ending | None:
        failure = entry.workflow_execution_failed_event_attributes.failure
        payloads = (
            entry.workflow_execution_completed_event_attributes.result.payloads
            or failure.application_failure_info.details.payloads
        )
        for raw in await decode(self._client, payloads[:1], self._context):
            if raw.payload.data.startswith(b'{"surefoot":'):
                return unpack(wire.Ending, raw)
        return None
