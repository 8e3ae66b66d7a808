"""`surefoot runs`."""

from __future__ import annotations

from typing import Any

import click

from surefoot.cli import options
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected
from surefoot.errors import UsageError

_STATES = ("running", "waiting", "completed", "stopped", "failed", "cancelled")


@click.command()
@click.argument("target", metavar="[NAME]", required=False)
@click.option("--state", type=click.Choice(_STATES), multiple=True, help="May be repeated.")
@options.filter_options
@click.option("--parent", metavar="ID", help="Only the child runs of this run.")
@click.option("--limit", type=click.IntRange(1), default=30, show_default=True, metavar="N")
@click.option("--all", "unlimited", is_flag=True, help="List every run that matches.")
@options.json_option
@async_command
async def runs(
    target: str | None, limit: int, unlimited: bool, as_json: bool, **filters: Any
) -> None:
    """List the runs, or those of the agent or flow NAME, newest first.

    For an open run, --since and --until go by when it started.
    """
    if target and filters["name"] not in (None, target):
        raise UsageError("Give NAME or --name, not both.")
    filters["name"] = target or filters["name"]
    async with connected() as client:
        from surefoot.client.listing import with_stalls

        found = await client.runs(limit=None if unlimited else limit, **filters)
        found = await with_stalls(client.temporal, found)

    from surefoot.cli.render.run import show_runs
    from surefoot.cli.render.terminal import Screen

    if as_json:
        print_json(found)
    elif found:
        show_runs(Screen(), found)
        if len(found) == limit and not unlimited:
            Screen(stderr=True).say(
                ("There may be more. Raise --limit to see, or pass --all.", "dim")
            )
    else:
        such = "such " if any(filters.values()) else ""
        Screen().say(f"There are no {such}runs on the task queue {client.task_queue!r}.")
