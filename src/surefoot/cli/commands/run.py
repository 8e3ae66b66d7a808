"""`surefoot run`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from surefoot.cli import options
from surefoot.cli.app_loading import open_app
from surefoot.cli.parsing import text_of
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command

if TYPE_CHECKING:
    from surefoot.records.limits import Limits

_ENDED_BEFORE = "This run has already ended. What follows is its record: nothing runs again."
_RESULT = {"run_id", "stop_reason", "agent", "output", "report", "usage", "writes"}


@click.command()
@click.argument("app", metavar="APP[:NAME]")
@click.argument("task", required=False)
@options.id_option
@options.caller_option
@options.image_option
@options.file_option
@options.follows_option
@options.limit_options
@options.decider_options
@options.json_option
@async_command
async def run(
    app: str,
    task: str | None,
    images: tuple[str, ...],
    files: tuple[str, ...],
    limits: Callable[[], Limits | None],
    decider: options.Decider,
    as_json: bool,
    **start: Any,
) -> int:
    """Run an agent or a flow of APP, a file or a module, to its end.

    TASK is text, @FILE, or - for the standard input. A flow takes its argument, or a JSON object
    of them. Progress goes to the standard error, and the output alone to the standard output.
    """
    text = None if task is None else text_of(task)
    # What an app prints is not the run's output.
    with redirect_stdout(sys.stderr):
        loaded = open_app(app)

        from surefoot.cli import local_worker, watcher
        from surefoot.cli.interrupts import interrupts
        from surefoot.cli.render.progress import Progress
        from surefoot.cli.render.run import show_ending, show_heading, show_output
        from surefoot.cli.render.terminal import Screen
        from surefoot.definitions.agent import Agent

        target, progress = loaded.target(), Progress(Screen(stderr=True))
        if text is None and isinstance(target, Agent):
            text = "" if images or files or sys.stdin.isatty() else text_of("-")
        given = options.task_for(target, text, images, files)
        progress.capture_logs()
        with interrupts() as interrupted:
            async with local_worker.worker_client(loaded.app) as client:
                await local_worker.check_start(client, target, given, limits())
                local_worker.exit_if_interrupted(interrupted)
                began = datetime.now(UTC)
                started = await client.start(target, given, limits=limits(), **start)
                show_heading(progress.screen, started)
                if start.get("id") and ((await started.trajectory()).finished_at or began) < began:
                    progress.screen.say((_ENDED_BEFORE, "yellow"))
                run_watcher = watcher.RunWatcher(started, progress, decider=decider)
                trajectory = await local_worker.watch_to_end(run_watcher, interrupted)
                show_ending(progress.screen, trajectory)
    if as_json:
        print_json({"status": trajectory.state} | trajectory.model_dump(include=_RESULT))
    else:
        show_output(Screen(), trajectory)
    return watcher.exit_status(trajectory)
