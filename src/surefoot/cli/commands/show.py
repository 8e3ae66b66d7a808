"""`surefoot show`."""

from __future__ import annotations

import click

from surefoot.cli.options import json_option
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected


@click.command()
@click.argument("id")
@click.option("--step", type=click.IntRange(1), metavar="N", help="All of one step's in and out.")
@json_option
@async_command
async def show(id: str, step: int | None, as_json: bool) -> None:
    """Show what a run has done, and what it waits for. With --json, its whole trajectory."""
    async with connected() as client:
        from surefoot.cli.diagnostics import diagnose
        from surefoot.cli.render.run import show_run, show_step, step_of
        from surefoot.cli.render.terminal import Screen
        from surefoot.history.memos import retry_of

        run = client.get(id)
        trajectory = await run.trajectory()
        if as_json:
            print_json(step_of(trajectory, step) if step else trajectory)
        elif step:
            show_step(Screen(), trajectory, step_of(trajectory, step))
        else:
            retry = await retry_of(client.temporal, id) if trajectory.report else None
            show_run(Screen(), trajectory, run.url, await diagnose(run), retry)
