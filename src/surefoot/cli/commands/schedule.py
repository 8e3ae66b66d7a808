"""`surefoot schedule`, `schedules` and `unschedule`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from surefoot.cli import options
from surefoot.cli.parsing import duration_of, text_of
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected

if TYPE_CHECKING:
    from surefoot.records.limits import Limits

_OVERLAPS = ("skip", "buffer_one", "buffer_all", "allow_all")


@click.command()
@click.argument("name")
@click.argument("task", required=False)
@click.option("--id", required=True, help="The schedule's id. Each run's id begins with it.")
@click.option("--cron", metavar="EXPR", help="Like '0 6 1 * *'.")
@click.option("--every", metavar="TIME", help="In place of --cron. Like 90s, 15m or 2d.")
@click.option("--timezone", default="UTC", show_default=True, help="For --cron, like Europe/Oslo.")
@click.option(
    "--overlap",
    type=click.Choice(_OVERLAPS),
    default="skip",
    show_default=True,
    help="What to do while the last run is still open.",
)
@click.option("--replace", is_flag=True, help="Change the schedule that has this id.")
@options.caller_option
@options.limit_options
@options.json_option
@async_command
async def schedule(
    name: str,
    task: str | None,
    every: str | None,
    limits: Callable[[], Limits | None],
    as_json: bool,
    **given: Any,
) -> None:
    """Start a run of the agent or flow NAME on the workers, at set times.

    TASK is text, @FILE, or - for the standard input.
    """
    text = None if task is None else text_of(task)
    interval = None if every is None else duration_of(every)
    async with connected() as client:
        from surefoot.cli.render.schedules import show_schedules
        from surefoot.cli.render.terminal import Screen
        from surefoot.client.run import no_worker

        made = await client.schedule(name, text, every=interval, limits=limits(), **given)
        if as_json:
            print_json(made)
        else:
            show_schedules(Screen(), [made])
        if not await client.has_worker():
            Screen(stderr=True).say((no_worker(client.task_queue), "yellow"))


@click.command()
@options.json_option
@async_command
async def schedules(as_json: bool) -> None:
    """List the schedules of the task queue."""
    async with connected() as client:
        found = await client.schedules()

    from surefoot.cli.render.schedules import show_schedules
    from surefoot.cli.render.terminal import Screen

    if as_json:
        print_json(found)
    elif found:
        show_schedules(Screen(), found)
    else:
        Screen().say(f"There are no schedules on the task queue {client.task_queue!r}.")


@click.command()
@click.argument("id")
@async_command
async def unschedule(id: str) -> None:
    """Delete a schedule. The runs that it has started go on."""
    async with connected() as client:
        await client.unschedule(id)
    click.echo(f"Deleted the schedule {id}. The runs that it has started go on.")
