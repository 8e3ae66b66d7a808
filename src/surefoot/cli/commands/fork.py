"""`surefoot fork`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any

import click

from surefoot.cli import INTERRUPTED, options
from surefoot.cli.parsing import text_of
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected

if TYPE_CHECKING:
    from surefoot.client.client import Client
    from surefoot.client.run import Run
    from surefoot.records.limits import Limits


@click.command()
@click.argument("id")
@click.option("--at", type=click.IntRange(1), metavar="STEP", help="The first step to take anew.")
@click.option("--model", metavar="NAME", help="In place of every model in the run.")
@click.option("--instructions", metavar="TEXT|@FILE", help="In place of the agent's.")
@options.limit_options
@click.option("--app", metavar="APP", help="Serve APP here, and follow the fork to its end.")
@options.decider_options
@options.json_option
@async_command
async def fork(
    id: str,
    at: int | None,
    model: str | None,
    instructions: str | None,
    limits: Callable[[], Limits | None],
    app: str | None,
    decider: options.Decider,
    as_json: bool,
) -> int:
    """Start a new run from a step of an ended one, or from its end, and print the new id.

    Earlier steps are reused: no model is called, nobody is asked and no tool runs, and they count
    against no limit. A write that may repeat one of the run, or of its other forks, needs approval.
    """
    words = None if instructions is None else text_of(instructions)
    async with _client(app) as client:
        from surefoot.cli.diagnostics import wait_until_started
        from surefoot.cli.render.terminal import Screen, command
        from surefoot.client.run import no_worker

        source = client.get(id)
        started = await source.fork(at=at, model=model, instructions=words, limits=limits())
        stderr, begins = Screen(stderr=True), (await started.trajectory()).forked_at
        stderr.say(f"{started.id} goes on from step {begins} of {id}.")
        if at is None and (await source.result()).status == "completed":
            stderr.say(("That run completed. To have a step taken anew, name it with --at.", "dim"))
        if app:
            return await _watch(started, decider, as_json)
        if not await wait_until_started(client, started):
            stderr.say((no_worker(client.task_queue), "yellow"))
        if as_json:
            print_json({"run_id": started.id, "forked_at": begins, "url": started.url})
        else:
            click.echo(started.id)
            stderr.say((f"Follow it with: {command('watch', started.id)}", "dim"))
        return 0


def _client(app: str | None) -> AbstractAsyncContextManager[Client]:
    if app is None:
        return connected()

    from surefoot.cli.app_loading import open_app

    loaded = open_app(app)

    from surefoot.cli.local_worker import worker_client

    return worker_client(loaded.app)


async def _watch(run: Run[Any], decider: options.Decider, as_json: bool) -> int:
    from surefoot.cli import watcher
    from surefoot.cli.interrupts import first_of, interrupts
    from surefoot.cli.render.progress import Progress
    from surefoot.cli.render.run import show_ending, show_output
    from surefoot.cli.render.terminal import Screen

    progress = Progress(Screen(stderr=True))
    progress.capture_logs()
    with interrupts() as interrupted:
        run_watcher = watcher.RunWatcher(run, progress, decider=decider)
        trajectory = await first_of(run_watcher.watch(), interrupted.wait())
    if not trajectory:
        progress.screen.say("\nNothing is lost. The fork goes on under `surefoot worker APP`.")
        return INTERRUPTED
    show_ending(progress.screen, trajectory)
    if as_json:
        told = {"run_id", "forked_at", "stop_reason", "output", "report", "usage", "writes"}
        print_json({"status": trajectory.state} | trajectory.model_dump(include=told))
    else:
        show_output(Screen(), trajectory)
    return watcher.exit_status(trajectory)
