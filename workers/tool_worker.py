"""A worker for the tools of one `task_queue=`. It runs no workflows and calls no models."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from temporalio.client import Client
from temporalio.worker import ActivityInboundInterceptor, Interceptor

from surefoot.activities.dispatch import Activities
from surefoot.activities.llm import Endpoints
from surefoot.activities.llm.activity import Models
from surefoot.activities.resources import Resources
from surefoot.activities.tools import Tools
from surefoot.definitions.app import App
from surefoot.workers.heartbeat_interceptor import SharingHeartbeats
from surefoot.workers.logs import label_logs
from surefoot.workers.telemetry import telemetry_for
from surefoot.workers.worker import tuned_worker


@asynccontextmanager
async def serving_tools(
    client: Client, app: App, task_queue: str, **options: Any
) -> AsyncIterator[list[str]]:
    """Serve them for as long as the block lasts, and drain at its end. Yields their names.

    `options` go to Temporal's `Worker`.
    """
    label_logs()
    await app.list_tools(task_queue)
    tools, resources = Tools(app), Resources({})
    # With no agent or flow of its own, it hands back every call that was not routed to it.
    activities = Activities(App([]), Models(Endpoints(), App([])), tools, resources)
    options["interceptors"] = [*options.get("interceptors", ()), _Heartbeats(activities)]
    async with AsyncExitStack() as stack:
        if telemetry := telemetry_for(app):
            options["interceptors"].append(telemetry)
            await stack.enter_async_context(telemetry.running(client, task_queue, searchable=False))
        stack.push_async_callback(resources.close)
        await resources.open_for(served := tools.running_on(task_queue))
        async with tuned_worker(client, task_queue, activities=[activities.perform], **options):
            yield [tool.spec.name for tool in served]


class _Heartbeats(Interceptor):
    def __init__(self, activities: Activities) -> None:
        self._activity = activities.perform

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return SharingHeartbeats(next, self._activity)
