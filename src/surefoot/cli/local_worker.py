"""A worker in the command's own process, for `run`, `chat`, `demo` and `fork --app`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

import click

from surefoot.activities.llm import Endpoints
from surefoot.activities.llm.activity import Models
from surefoot.activities.run_setup.begin import set_up_run
from surefoot.cli import ARGV, INTERRUPTED
from surefoot.cli.interrupts import first_of
from surefoot.cli.render.terminal import Screen, command
from surefoot.cli.watcher import RunWatcher
from surefoot.client.client import Client
from surefoot.client.start import make_start
from surefoot.connection.connect import open_connection
from surefoot.definitions.agent import Target
from surefoot.definitions.app import App
from surefoot.errors import UsageError
from surefoot.records.limits import Limits
from surefoot.records.trajectory import Trajectory
from surefoot.runner import served


@asynccontextmanager
async def worker_client(app: App, **options: Any) -> AsyncIterator[Client]:
    connection = await open_connection()
    try:
        # Reads and model calls are safe to cut short, and a person is waiting. Writes finish.
        async with served(
            connection, app, None, guest=True, graceful_shutdown_timeout=timedelta(0), **options
        ) as client:
            yield client
    finally:
        await connection.close()


async def check_start(client: Client, target: Target, task: object, limits: Limits | None) -> None:
    """Raise what a run would be refused for, such as a missing key, before that uses up its id."""
    assert client.session.served
    app, start = client.session.served, make_start(target, task, None, limits, None, None)
    models = Models(Endpoints(), app)
    setup = await set_up_run(
        client.temporal, app, models, target.name, start, searchable=False, dry_run=True
    )
    if setup.manifest.refusal:
        raise UsageError(setup.manifest.refusal)


def exit_if_interrupted(interrupted: asyncio.Event) -> None:
    """Ctrl-C while the worker was starting means that no run is to be started."""
    if interrupted.is_set():
        raise click.exceptions.Exit(INTERRUPTED)


async def watch_to_end(run_watcher: RunWatcher, interrupted: asyncio.Event) -> Trajectory:
    """Follow the run to its end. If interrupted, say how to go on, and exit."""
    if trajectory := await first_of(run_watcher.watch(), interrupted.wait()):
        return trajectory
    screen = run_watcher.progress.screen
    screen.line()
    if writes := run_watcher.progress.writes_in_flight:
        waiting = f"Waiting for {', '.join(writes)} to finish. Ctrl-C again leaves it in doubt."
        screen.say((waiting, "yellow"))
    _say_how_to_resume(screen, run_watcher.run.id)
    raise click.exceptions.Exit(INTERRUPTED)


def _say_how_to_resume(screen: Screen, run_id: str) -> None:
    context = click.get_current_context()
    words = context.meta[ARGV]
    if not context.params["id"]:
        at = words.index("--") if "--" in words else len(words)
        words = [*words[:at], "--id", run_id, *words[at:]]
    screen.say(("Interrupted.", "bold"), " Nothing is lost. To go on from here:")
    screen.say("  ", (command(*words), "bold"))
