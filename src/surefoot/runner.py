"""A worker in this process: `serve`, `serve_tools`, `run` and `run_sync`."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar, Unpack

from temporalio.converter import DataConverter

from surefoot.client.client import Client
from surefoot.client.connect import client_on
from surefoot.client.run import Run
from surefoot.client.start import StartOptions, make_start
from surefoot.connection.connect import Connection, open_connection
from surefoot.definitions.agent import Agent, Target
from surefoot.definitions.app import App
from surefoot.definitions.flow import Flow
from surefoot.errors import UsageError
from surefoot.records.base import visible
from surefoot.records.results import Result
from surefoot.workers.tool_worker import serving_tools
from surefoot.workers.worker import serving

T = TypeVar("T")

logger = logging.getLogger("surefoot")

_COMMANDS = {"approval": "approve {}", "in_doubt": "resolve {}", "question": "answer {} VALUE"}


@asynccontextmanager
async def serve(
    *targets: Target, task_queue: str | None = None, data_converter: DataConverter | None = None
) -> AsyncIterator[Client]:
    """A client, with a worker for these agents and flows in this process."""
    app = app_of(targets)
    async with (
        _connected(data_converter) as connection,
        served(connection, app, task_queue) as client,
    ):
        yield client


@asynccontextmanager
async def serve_tools(
    *targets: Target, task_queue: str, data_converter: DataConverter | None = None
) -> AsyncIterator[None]:
    """A worker for only those tools of these agents and flows that name this `task_queue`.

    It needs no model keys, and opens only what those tools use. Leaving the block drains it.
    """
    app = app_of(targets)
    app.check_tool_queue(task_queue)
    async with (
        _connected(data_converter) as connection,
        serving_tools(connection.temporal, app, task_queue),
    ):
        yield


@asynccontextmanager
async def _connected(data_converter: DataConverter | None = None) -> AsyncIterator[Connection]:
    connection = await open_connection(data_converter=data_converter)
    try:
        yield connection
    finally:
        await connection.close()


@asynccontextmanager
async def served(
    connection: Connection, app: App, task_queue: str | None, **options: Any
) -> AsyncIterator[Client]:
    client = client_on(connection, task_queue)
    async with serving(client.temporal, app, client.task_queue, **options):
        client.session.served, client.session.isolation = app, options.get("isolation")
        try:
            yield client
        finally:
            client.session.served = None


def app_of(targets: tuple[Target, ...]) -> App:
    if not targets:
        raise UsageError("Name the agents and flows to serve: serve(support, quarterly).")
    return App(targets)


async def run(
    target: Agent[T] | Flow[..., T], task: object = None, **options: Unpack[StartOptions]
) -> Result[T]:
    """Run an agent or flow in this process, to its end. The options are those of `Client.start`.

    If the process is interrupted, the same call with the same `id` takes the run up again.
    """
    make_start(target, task, options.get("caller"), options.get("limits"), None, None)
    app = App([target])
    async with _connected() as connection, served(connection, app, None, guest=True) as client:
        started = await client.start(target, task, **options)
        announcing = asyncio.create_task(_announce_requests(started))
        try:
            return await started.result()
        finally:
            announcing.cancel()
            await asyncio.gather(announcing, return_exceptions=True)


def run_sync(
    target: Agent[T] | Flow[..., T], task: object = None, **options: Unpack[StartOptions]
) -> Result[T]:
    """`run`, for code with no event loop."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(run(target, task, **options))
    raise UsageError("run_sync cannot be used inside an event loop. Use `await surefoot.run(...)`.")


async def _announce_requests(run: Run[Any]) -> None:
    """A script that waits for a person says so."""
    async for event in run.events(live=False):
        if event.type == "approval_requested" and event.request in await run.pending():
            title, command = visible(event.request.title), _COMMANDS[event.request.kind]
            decide = f"surefoot {command.format(event.request.id)}"
            logger.warning("Run %s waits for a person: %s. Use `%s`.", run.id, title, decide)
