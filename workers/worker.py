"""A Temporal worker that serves an app."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from typing import Any

from temporalio.client import Client
from temporalio.worker import ActivityInboundInterceptor, Interceptor, Worker

from surefoot.activities.dispatch import Activities
from surefoot.activities.heartbeat import watchers
from surefoot.activities.llm import Endpoints
from surefoot.activities.llm.activity import Models
from surefoot.activities.resources import Resources
from surefoot.activities.run_setup.begin import is_searchable
from surefoot.activities.tools import StandIn, Tools
from surefoot.controls.registry import Isolation
from surefoot.controls.watchers import Watchers
from surefoot.definitions.app import App
from surefoot.definitions.resources import Resource
from surefoot.records.models import Model
from surefoot.records.wire import WAITING_ATTRIBUTE
from surefoot.storage.blobs import Folder
from surefoot.storage.store import find_store
from surefoot.workers.build_id import build_id
from surefoot.workers.fairness import MOST_EAGER, Fairness
from surefoot.workers.heartbeat_interceptor import SharingHeartbeats
from surefoot.workers.keepalive import keep_alive
from surefoot.workers.logs import label_logs
from surefoot.workers.telemetry import telemetry_for
from surefoot.workflows.run import workflow_for

logger = logging.getLogger("surefoot")

TUNING: dict[str, Any] = {
    # Live text rides on heartbeats.
    "max_heartbeat_throttle_interval": timedelta(milliseconds=150),
    "default_heartbeat_throttle_interval": timedelta(milliseconds=150),
    # With the heartbeat timeout, this is how long a dead worker can hold up its runs.
    "sticky_queue_schedule_to_start_timeout": timedelta(seconds=2),
    # Calls mostly wait on the network, and one turn or plan may make many.
    "max_concurrent_activities": 500,
    "max_eager_activity_reservations_per_workflow_task": MOST_EAGER,
    # After this a stopping worker hands reads and model calls to others. It waits for writes.
    "graceful_shutdown_timeout": timedelta(seconds=5),
    "max_cached_workflows": 500,
}


class WorkerComponents(Interceptor):
    """What a Temporal worker needs in order to serve an app, whoever makes that worker.

    `shared` and `guest` are those of `workflow_for`. The other keyword arguments are for tests.
    """

    def __init__(
        self,
        app: App,
        *,
        shared: bool = False,
        guest: bool = False,
        endpoint: str | None = None,
        wait_for_endpoint: bool = False,
        default_model: Model | None = None,
        stand_in: StandIn | None = None,
        resources: Mapping[Resource[Any], object] | None = None,
        isolation: Isolation | None = None,
    ) -> None:
        self.app = app
        self._endpoints = Endpoints(override=endpoint)
        self._resources = Resources(resources or {})
        models = Models(self._endpoints, app, default_model, wait_for_stand_in=wait_for_endpoint)
        self._activities = Activities(app, models, Tools(app, stand_in), self._resources, isolation)
        self.workflow = workflow_for(app, shared=shared, guest=guest)
        self.activity = self._activities.perform
        self._telemetry = telemetry_for(app, from_environment=endpoint is None)
        self.interceptors: list[Interceptor] = [self, *filter(None, [self._telemetry])]

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return SharingHeartbeats(next, self.activity)

    @asynccontextmanager
    async def opened(self, client: Client, task_queue: str) -> AsyncIterator[None]:
        """Ready to serve. The worker must start inside this block, and have stopped by its end."""
        label_logs()
        for hazard in self.app.hazards():
            logger.warning(hazard)
        await self._look_for_search_attribute(client)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._endpoints.aclose)
            # It takes a second, which flows that may never ask a model should not pay for.
            if any(member.spec.kind == "agent" for member in self.app.members.values()):
                models = [m for member in self.app.members.values() for m in member.models if m]
                warming = asyncio.create_task(self._endpoints.warm_up(models))
                stack.push_async_callback(_settle, warming)
            if self._telemetry:
                await stack.enter_async_context(
                    self._telemetry.running(
                        client, task_queue, searchable=self._activities.searchable
                    )
                )
            await self.app.list_tools()
            stack.push_async_callback(self._resources.close)
            await self._resources.open_for(self._activities.tools.running_on(None, task_queue))
            yield

    async def _look_for_search_attribute(self, client: Client) -> None:
        self._activities.searchable = await is_searchable(client)
        if not self._activities.searchable:
            logger.warning(
                "To filter the Temporal UI for runs that wait for a person, run: temporal operator "
                "search-attribute create --namespace %s --name %s --type Bool",
                client.namespace,
                WAITING_ATTRIBUTE,
            )


async def _settle(task: asyncio.Task[None]) -> None:
    await asyncio.gather(task, return_exceptions=True)


@asynccontextmanager
async def serving(
    client: Client,
    app: App,
    task_queue: str,
    *,
    guest: bool = False,
    endpoint: str | None = None,
    wait_for_endpoint: bool = False,
    default_model: Model | None = None,
    stand_in: StandIn | None = None,
    resources: Mapping[Resource[Any], object] | None = None,
    isolation: Isolation | None = None,
    **options: Any,
) -> AsyncIterator[Worker]:
    """Serve the app for as long as the block lasts, and drain at its end.

    A `guest` is there for a few runs of its own, and leaves those of other apps to their workers.
    The other named keyword arguments are for tests. `options` go to Temporal's `Worker`.
    """
    components = WorkerComponents(
        app,
        guest=guest,
        endpoint=endpoint,
        wait_for_endpoint=wait_for_endpoint,
        default_model=default_model,
        stand_in=stand_in,
        resources=resources,
        isolation=isolation,
    )
    options["interceptors"] = [
        *options.get("interceptors", ()),
        *components.interceptors,
        Fairness(),
    ]
    served = {"workflows": [components.workflow], "activities": [components.activity]}
    async with (
        components.opened(client, task_queue),
        tuned_worker(client, task_queue, **served, **options) as worker,
    ):
        yield worker


@asynccontextmanager
async def tuned_worker(client: Client, task_queue: str, **options: Any) -> AsyncIterator[Worker]:
    """Temporal's worker with Surefoot's settings. It runs in the block, and drains at its end."""
    if "deployment_config" not in options:
        options.setdefault("build_id", build_id())
    store = find_store(client.data_converter.external_storage)
    if store and isinstance(store.blobs, Folder):
        # Above 1, the SDK starts a task for every payload, stored or not. Only a bucket repays it.
        options.setdefault("max_workflow_task_external_storage_concurrency", 1)
    worker = Worker(client, task_queue=task_queue, **TUNING | options)
    keep_alive(worker)
    async with knowing_watchers(worker), worker:
        yield worker


@asynccontextmanager
async def knowing_watchers(worker: Worker) -> AsyncIterator[None]:
    """The calls of a worker that starts in this block know whether their runs are watched."""
    identity = worker.config(active_config=True).get("identity") or worker.client.identity
    watchers.set(known := Watchers(worker.client, identity))
    try:
        yield
    finally:
        await known.close()
