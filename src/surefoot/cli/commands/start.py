"""`surefoot start`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from surefoot.cli import options
from surefoot.cli.parsing import text_of
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected

if TYPE_CHECKING:
    from surefoot.records.limits import Limits


@click.command()
@click.argument("name")
@click.argument("task", required=False)
@options.id_option
@options.caller_option
@options.image_option
@options.file_option
@options.follows_option
@options.limit_options
@options.json_option
@async_command
async def start(
    name: str,
    task: str | None,
    images: tuple[str, ...],
    files: tuple[str, ...],
    limits: Callable[[], Limits | None],
    as_json: bool,
    **start: Any,
) -> None:
    """Start a run of the agent or flow NAME on the workers, and print its id.

    TASK is text, @FILE, or - for the standard input.
    """
    text = None if task is None else text_of(task)
    async with connected() as client:
        from surefoot.cli.diagnostics import wait_until_started
        from surefoot.cli.render.terminal import Screen, command
        from surefoot.client.run import no_worker

        given = options.task_for(None, text, images, files)
        started = await client.start(name, given, limits=limits(), **start)
        stderr = Screen(stderr=True)
        if not await wait_until_started(client, started):
            stderr.say((no_worker(client.task_queue), "yellow"))
        if as_json:
            print_json({"run_id": started.id, "url": started.url})
        else:
            click.echo(started.id)
            stderr.say((f"Follow it with: {command('watch', started.id)}", "dim"))
