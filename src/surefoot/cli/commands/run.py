"""`run` and `chat`, which bring their own worker, and `start`, which does not."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from surefoot.cli import options
from surefoot.cli.parsing import text_of
from surefoot.cli.startup import asynchronous, connected, json_option, open_app, print_json

if TYPE_CHECKING:
    from surefoot.records.limits import Limits

_RESULT = {"run_id", "stop_reason", "output", "report", "usage", "writes"}


@click.command()
@click.argument("app", metavar="APP[:NAME]")
@click.argument("task", required=False)
@options.id_option
@options.caller_option
@options.image_option
@options.follows_option
@options.limit_options
@options.decider_options
@json_option
@asynchronous
async def run(
    app: str,
    task: str | None,
    images: tuple[str, ...],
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
        from surefoot.cli.render.terminal import Screen
        from surefoot.definitions.agent import Agent

        target, progress = loaded.target(), Progress(Screen(stderr=True))
        if text is None and isinstance(target, Agent):
            text = "" if images or sys.stdin.isatty() else text_of("-")
        given = options.task_for(target, text, images)
        progress.take_logs()
        with interrupts() as interrupted:
            async with local_worker.hosting(loaded.app) as client:
                await local_worker.check_start(client, target, given, limits())
                local_worker.leave_if(interrupted)
                started = await client.start(target, given, limits=limits(), **start)
                watcher.show_heading(progress.screen, started)
                follower = watcher.Follower(started, progress, decider=decider)
                trajectory = await local_worker.see_through(follower, interrupted)
                watcher.show_ending(progress.screen, trajectory)
    if as_json:
        print_json({"status": trajectory.state} | trajectory.model_dump(include=_RESULT))
    else:
        watcher.show_output(Screen(), trajectory)
    return watcher.exit_status(trajectory)


@click.command()
@click.argument("app", metavar="APP[:NAME]")
@options.follows_option
@options.caller_option
@options.limit_options
@options.decider_options
@asynchronous
async def chat(
    app: str,
    follows: str | None,
    caller: dict[str, Any] | None,
    limits: Callable[[], Limits | None],
    decider: options.Decider,
) -> int:
    """Talk with an agent of APP. Each message is a run that follows the one before.

    Ctrl-C cancels a reply, and Ctrl-D leaves. From a pipe, each line is a message.
    """
    loaded = open_app(app)

    from surefoot.cli.chat_session import Conversation

    return await Conversation(loaded, follows, caller, limits(), decider).hold()


@click.command()
@click.argument("name")
@click.argument("task", required=False)
@options.id_option
@options.caller_option
@options.image_option
@options.follows_option
@options.limit_options
@json_option
@asynchronous
async def start(
    name: str,
    task: str | None,
    images: tuple[str, ...],
    limits: Callable[[], Limits | None],
    as_json: bool,
    **start: Any,
) -> None:
    """Start a run of the agent or flow NAME on the workers, and print its id.

    TASK is text, @FILE, or - for the standard input.
    """
    text = None if task is None else text_of(task)
    async with connected() as client:
        from surefoot.cli.diagnostics import taken_up
        from surefoot.cli.render.terminal import Screen, command
        from surefoot.client.run import no_worker

        given = options.task_for(None, text, images)
        started = await client.start(name, given, limits=limits(), **start)
        aside = Screen(stderr=True)
        if not await taken_up(client, started):
            aside.say((no_worker(client.task_queue), "yellow"))
        if as_json:
            print_json({"run_id": started.id, "url": started.url})
        else:
            click.echo(started.id)
            aside.say((f"Follow it with: {command('watch', started.id)}", "dim"))
