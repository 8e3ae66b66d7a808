"""`surefoot cancel`."""

from __future__ import annotations

import click

from surefoot.cli.startup import async_command, connected


@click.command()
@click.argument("id")
@async_command
async def cancel(id: str) -> None:
    """Stop a run. A write that has begun finishes first."""
    async with connected() as client:
        import asyncio

        from surefoot.cli.interrupts import first_of
        from surefoot.cli.render.terminal import Screen, command
        from surefoot.client.run import no_worker

        run, screen = client.get(id), Screen()
        if (before := await run.trajectory()).finished_at:
            screen.say(f"Run {id} has already ended: {before.state}.")
            return
        await run.cancel()
        if not await client.has_worker():
            screen.say(f"Run {id} will be cancelled. {no_worker(client.task_queue)}")
        elif result := await first_of(run.result(), asyncio.sleep(5)):
            screen.say(result.report or f"Run {id} completed before it could be cancelled.")
        else:
            screen.say(f"Run {id} is being cancelled. To see it end: {command('watch', id)}")
