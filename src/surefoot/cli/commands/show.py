"""`runs`, `show`, `watch` and `inbox`. They read from Temporal, and need no worker."""

from __future__ import annotations

from typing import Any

import click

from surefoot.cli import INTERRUPTED, NOT_COMPLETED, options
from surefoot.cli.startup import asynchronous, connected, json_option, print_json

_STATES = ("running", "waiting", "completed", "stopped", "failed", "cancelled")


@click.command()
@click.argument("name", required=False)
@click.option("--state", type=click.Choice(_STATES), multiple=True, help="May be repeated.")
@options.caller_option
@click.option("--limit", type=click.IntRange(1), default=30, show_default=True, metavar="N")
@json_option
@asynchronous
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


@click.command()
@click.argument("id")
@click.option("--step", type=click.IntRange(1), metavar="N", help="All of one step's in and out.")
@json_option
@asynchronous
async def show(id: str, step: int | None, as_json: bool) -> None:
    """Show what a run has done, and what it waits for. With --json, its whole trajectory."""
    async with connected() as client:
        from surefoot.cli.diagnostics import trouble
        from surefoot.cli.render import run as pages
        from surefoot.cli.render.terminal import Screen

        run = client.get(id)
        trajectory = await run.trajectory()
        if as_json:
            print_json(pages.step_of(trajectory, step) if step else trajectory)
        elif step:
            pages.show_step(Screen(), trajectory, pages.step_of(trajectory, step))
        else:
            pages.show_run(Screen(), trajectory, run.url, await trouble(run))


@click.command()
@click.argument("id")
@click.option("--json", "as_json", is_flag=True, help="Print each event as a line of JSON.")
@asynchronous
async def watch(id: str, as_json: bool) -> int:
    """Follow a run live, from its start to its end. Leaving does not disturb it."""
    async with connected() as client:
        from surefoot.cli import watcher
        from surefoot.cli.diagnostics import mind
        from surefoot.cli.interrupts import first_of, interrupts
        from surefoot.cli.render.progress import Progress
        from surefoot.cli.render.terminal import Screen, command

        run, progress = client.get(id), Progress(Screen(stderr=as_json))

        async def as_lines() -> int:
            async for event in run.events():
                print_json(event, indent=None)
            return 0 if (await run.result()).status == "completed" else NOT_COMPLETED

        async def on_screen() -> int:
            await run.pending()
            watcher.show_heading(progress.screen, run)
            trajectory = await watcher.Follower(run, progress).follow()
            watcher.show_ending(progress.screen, trajectory)
            if trajectory.output != progress.streamed:
                watcher.show_output(progress.screen, trajectory)
            return watcher.exit_status(trajectory)

        progress.take_logs()
        with interrupts() as interrupted:
            watching = first_of(as_lines(), mind(run)) if as_json else on_screen()
            if (status := await first_of(watching, interrupted.wait())) is not None:
                return status
        progress.screen.say(f"\nThe run is not disturbed. To look again: {command('watch', id)}")
        return INTERRUPTED


@click.command()
@options.caller_option
@json_option
@asynchronous
async def inbox(caller: dict[str, Any] | None, as_json: bool) -> None:
    """Show the requests of all runs that wait for a person, oldest first."""
    async with connected() as client:
        requests = await client.pending(caller=caller)
    if as_json:
        print_json(requests)
        return

    from surefoot.cli.render.requests import show_commands, show_request
    from surefoot.cli.render.terminal import Screen
    from surefoot.records.base import count

    screen = Screen()
    for request in requests:
        show_request(screen, request)
        show_commands(screen, request)
        screen.line()
    screen.say(f"{count(len(requests), 'open request')}." if requests else "Nothing is waiting.")
