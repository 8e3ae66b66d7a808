"""The life of a worker's process: start, serve until told to stop, drain."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from importlib.util import find_spec
from typing import Any

from temporalio import activity
from temporalio.common import VersioningBehavior, WorkerDeploymentVersion
from temporalio.worker import (
    ActivityInboundInterceptor,
    ExecuteActivityInput,
    Interceptor,
    WorkerDeploymentConfig,
)

from surefoot import console
from surefoot.cli.interrupts import interrupts
from surefoot.cli.logs import logger
from surefoot.cli.render.terminal import Screen, command
from surefoot.client.client import Client
from surefoot.connection.connect import open_connection
from surefoot.definitions.app import App
from surefoot.errors import UsageError, needs_extra
from surefoot.records.wire import step_name
from surefoot.runner import served
from surefoot.workers.health import Health
from surefoot.workers.tool_worker import serving_tools

_CONSOLE_PORT = 8400


async def run_worker(
    app: App,
    *,
    tool_queue: str | None = None,
    health_at: tuple[str, int] | None = None,
    version: tuple[str, str] | None = None,
    alongside: Callable[[Client], AbstractAsyncContextManager[object]] | None = None,
) -> None:
    health = Health()
    async with AsyncExitStack() as stack:
        stop = stack.enter_context(interrupts())
        if health_at:
            url = await stack.enter_async_context(health.listening(*health_at))
            logger.info("Health checks are at %s/healthz and /readyz", url)
        connection = await open_connection()
        stack.push_async_callback(connection.close)
        options = {"interceptors": [CallLog()], **(_versioned(*version) if version else {})}
        if tool_queue:
            serving = serving_tools(connection.temporal, app, tool_queue, **options)
            names, queue = await stack.enter_async_context(serving), tool_queue
        else:
            client = await stack.enter_async_context(served(connection, app, None, **options))
            names, queue = list(app.members), client.task_queue
            if alongside:
                await stack.enter_async_context(alongside(client))
        with health.ready(connection.temporal):
            address = connection.temporal.service_client.config.target_host
            logger.info("Serving %s on the task queue %r at %s", ", ".join(names), queue, address)
            await stop.wait()
        logger.info("Draining: taking no more work, and finishing writes that have begun")
    logger.info("Stopped")


def _versioned(deployment: str, build_id: str) -> dict[str, Any]:
    if "." in deployment:
        raise UsageError("Temporal allows no dot in a deployment's name. Use a dash.")
    logger.info(
        "This build gets new runs once it is made current: temporal worker deployment "
        "set-current-version --deployment-name %s --build-id %s",
        deployment,
        build_id,
    )
    version = WorkerDeploymentVersion(deployment, build_id)
    return {"deployment_config": WorkerDeploymentConfig(version, True, VersioningBehavior.PINNED)}


@asynccontextmanager
async def dev_console(client: Client, app: App, port: int | None) -> AsyncIterator[None]:
    """The console, if it is installed, and a note of where everything is."""
    async with AsyncExitStack() as stack:
        if not (find_spec("starlette") and find_spec("uvicorn")):
            url = needs_extra("It", "console")
        elif port is not None:
            url = await stack.enter_async_context(console.serving(client, port=port))
        else:
            try:
                url = await stack.enter_async_context(console.serving(client, port=_CONSOLE_PORT))
            except UsageError:
                url = await stack.enter_async_context(console.serving(client, port=0))
        places = {
            "Console": url,
            "Temporal UI": client.ui_url,
            "Start a run": f"{command('start', next(iter(app.members)))} TASK",
        }
        for name, place in places.items():
            if place:
                Screen().say((f"{name:13}", "dim"), place)
        yield


class CallLog(Interceptor):
    """A line for each call that a worker makes. It has no arguments and no results."""

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _LoggedCall(next)


class _LoggedCall(ActivityInboundInterceptor):
    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        info, began = activity.info(), time.monotonic()
        result = await super().execute_activity(input)
        if info.activity_id.startswith("step-"):
            took = time.monotonic() - began
            logger.info(
                "%s: an attempt at %s took %.2f s",
                step_name(info.activity_id),
                info.activity_type,
                took,
            )
        return result
