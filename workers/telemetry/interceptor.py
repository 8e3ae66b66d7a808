"""Telemetry in a worker: an observer for each run, and each step's span around its activity."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections import OrderedDict
from collections.abc import AsyncIterator, Hashable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, NoReturn

from opentelemetry import trace
from opentelemetry.metrics import Meter
from opentelemetry.sdk.trace import Tracer
from temporalio import activity, worker, workflow
from temporalio.client import Client
from temporalio.converter import WorkflowSerializationContext

from surefoot.definitions.app import App
from surefoot.history.decoder import decode
from surefoot.records import wire
from surefoot.records.payloads import unpack
from surefoot.records.queries import open_on
from surefoot.workers.telemetry import headers
from surefoot.workers.telemetry.conventions import wants_content
from surefoot.workers.telemetry.metrics import measures_of
from surefoot.workers.telemetry.observer import RunObserver
from surefoot.workers.telemetry.span_export import Sender
from surefoot.workflows.run import SurefootRun

logger = logging.getLogger("surefoot")

_REMEMBERED = 50_000
_COUNT_EVERY_SECONDS = 30


class Telemetry(worker.Interceptor):
    def __init__(self, app: App, tracer: Tracer | None, meter: Meter | None) -> None:
        self.app = app
        self.sender = Sender(tracer, with_content=wants_content()) if tracer else None
        self.metrics = measures_of(meter) if meter else None
        self._told: OrderedDict[Hashable, None] = OrderedDict()
        self._lock = threading.Lock()

    def is_new(self, key: Hashable) -> bool:
        """A workflow task that Temporal turns down is done again, and that is no replay."""
        with self._lock:
            new, self._told[key] = key not in self._told, None
            if len(self._told) > _REMEMBERED:
                self._told.popitem(last=False)
            return new

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _InStep(next, self.sender) if self.sender else next

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return type("Watching", (_Watching,), {"telemetry": self})

    @asynccontextmanager
    async def running(
        self, client: Client, task_queue: str, *, searchable: bool
    ) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            if self.sender:
                self.sender.start()
                stack.push_async_callback(self.sender.stop)
            if self.metrics and searchable:
                counts = self.metrics.pending
                stack.callback(counts.pop, task_queue, None)
                stack.callback(asyncio.create_task(_count(client, task_queue, counts)).cancel)
            yield


async def _count(client: Client, task_queue: str, counts: dict[str, int]) -> None:
    """A request outlives the worker that raised it, so only Temporal knows how many are open."""
    query = f"{open_on(task_queue)} AND {wire.WAITING_ATTRIBUTE} = true"
    while True:
        try:
            total = 0
            async for run in client.list_workflows(query):
                context = WorkflowSerializationContext(
                    namespace=client.namespace, workflow_id=run.id
                )
                (memo,) = await decode(client, [run.raw_info.memo.fields[wire.MEMO_KEY]], context)
                total += unpack(wire.Memo, memo).waiting
            counts[task_queue] = total
        except Exception:
            counts.pop(task_queue, None)
            logger.debug("Pending requests were not counted", exc_info=True)
        await asyncio.sleep(_COUNT_EVERY_SECONDS)


class _Watching(worker.WorkflowInboundInterceptor):
    telemetry: Telemetry

    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        self._steps = _Steps(outbound)
        super().init(self._steps)

    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        if isinstance(run := workflow.instance(), SurefootRun):
            self._steps.observer = RunObserver(self.telemetry)
            run.watch(self._steps.observer)
        return await super().execute_workflow(input)


class _Steps(worker.WorkflowOutboundInterceptor):
    """Headers are not compared on replay, so telemetry can be turned on or off under open runs."""

    observer: RunObserver | None = None

    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        self._mark(input)
        return super().start_activity(input)

    def start_local_activity(
        self, input: worker.StartLocalActivityInput
    ) -> workflow.ActivityHandle[Any]:
        self._mark(input)
        return super().start_local_activity(input)

    def continue_as_new(self, input: worker.ContinueAsNewInput) -> NoReturn:
        if self.observer and (given := workflow.info().headers.get(headers.TEMPORALS_HEADER)):
            input.headers = {**input.headers, headers.TEMPORALS_HEADER: given}
        super().continue_as_new(input)

    def _mark(self, input: worker.StartActivityInput | worker.StartLocalActivityInput) -> None:
        if self.observer and input.activity_id and input.activity_id.startswith("step-"):
            span = headers.written(self.observer.scheduled(input.activity_id))
            input.headers = {**input.headers, headers.STEP_HEADER: span}


class _InStep(worker.ActivityInboundInterceptor):
    def __init__(self, next: worker.ActivityInboundInterceptor, sender: Sender) -> None:
        super().__init__(next)
        self._sender = sender

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        info = activity.info()
        if info.activity_type == wire.NOTES_ACTIVITY:
            # This is what records a request, after which the worker may be idle and get killed.
            await self._sender.wait_for(info.workflow_id or "")
        step = headers.read(input.headers.get(headers.STEP_HEADER))
        if step is None:
            return await super().execute_activity(input)
        with trace.use_span(trace.NonRecordingSpan(step)):
            return await super().execute_activity(input)
