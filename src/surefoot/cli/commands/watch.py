"""`surefoot watch`."""

from __future__ import annotations

import click

from surefoot.cli import INTERRUPTED, NOT_COMPLETED
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected


@click.command()
@click.argument("id")
@click.option("--json", "as_json", is_flag=True, help="Print each event as a line of JSON.")
@async_command
async def watch(id: str, as_json: bool) -> int:
    """Follow a run live, from its start to its end. Leaving does not disturb it."""
    async with connected() as client:
        from surefoot.cli import watcher
        from surefoot.cli.diagnostics import warn_of_problems
        from surefoot.cli.interrupts import first_of, interrupts
        from surefoot.cli.render.progress import Progress
        from surefoot.cli.render.run import show_ending, show_heading, show_output
        from surefoot.cli.render.terminal import Screen, command

        run, progress = client.get(id), Progress(Screen(stderr=as_json))

        async def as_lines() -> int:
            async for event in run.events():
                print_json(event, indent=None)
            return 0 if (await run.result()).status == "completed" else NOT_COMPLETED

        async def on_screen() -> int:
            await run.pending()
            show_heading(progress.screen, run)
            trajectory = await watcher.RunWatcher(run, progress).watch()
            show_ending(progress.screen, trajectory)
            if trajectory.output != progress.streamed:
                show_output(progress.screen, trajectory)
            return watcher.exit_status(trajectory)

        progress.capture_logs()
        with interrupts() as interrupted:
            watching = first_of(as_lines(), warn_of_problems(run)) if as_json else on_screen()
            if (status := await first_of(watching, interrupted.wait())) is not None:
                return status
        progress.screen.say(f"\nThe run is not disturbed. To look again: {command('watch', id)}")
        return INTERRUPTED
