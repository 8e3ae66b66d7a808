"""`surefoot runs`."""

from __future__ import annotations

from typing import Any

import click

from surefoot.cli import options
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected

_STATES = ("running", "waiting", "completed", "stopped", "failed", "cancelled")


@click.command()
@click.argument("name", required=False)
@click.option("--state", type=click.Choice(_STATES), multiple=True, help="May be repeated.")
@options.caller_option
@click.option("--limit", type=click.IntRange(1), default=30, show_default=True, metavar="N")
@options.json_option
@async_command
async def runs(name: str | None, as_json: bool, **filters: Any) -> None:
    """List the runs, or those of the agent or flow NAME, newest first."""
    async with connected() as client:
        found = await client.runs(name, **filters)

    from surefoot.cli.render.run import show_runs
    from surefoot.cli.render.terminal import Screen

    if as_json:
        print_json(found)
    elif found:
        show_runs(Screen(), found)
        if len(found) == filters["limit"]:
            Screen(stderr=True).say(("There may be more. Raise --limit to see.", "dim"))
    else:
        such = "such " if name or filters["state"] or filters["caller"] else ""
        Screen().say(f"There are no {such}runs on the task queue {client.task_queue!r}.")
