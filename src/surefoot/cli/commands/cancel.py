"""`surefoot cancel`."""

from __future__ import annotations

import click

from surefoot.cli.startup import async_command, connected

_WAIT_SECONDS = 5


@click.command()
@click.argument("id")
@async_command
async def cancel(id: str) -> None:
    """Stop a run. A write that has begun finishes first."""
    async with connected() as client:
        import asyncio

        from surefoot.cli.diagnostics import stall_message
        from surefoot.cli.interrupts import first_of
        from surefoot.cli.render.terminal import Screen, command
        from surefoot.client.run import no_worker

        run, screen = client.get(id), Screen()
        if (trajectory := await run.trajectory()).finished_at:
            screen.say(f"Run {id} has already ended: {trajectory.state}.")
            return
        await run.cancel()
        if not trajectory.stalled:
            if not await client.has_worker():
                screen.say(f"Run {id} will be cancelled. {no_worker(client.task_queue)}")
                return
            if result := await first_of(run.result(), asyncio.sleep(_WAIT_SECONDS)):
                screen.say(result.report or f"Run {id} completed before it could be cancelled.")
                return
            # A run that waits is not replayed, and so may stall only now that the cancel wakes it.
            trajectory = await run.trajectory()
        if trajectory.stalled:
            screen.say(f"Run {id} has not ended. The cancel is kept, and acts if the run goes on.")
            screen.say((stall_message(trajectory), "yellow"))
        else:
            screen.say(f"Run {id} is being cancelled. To see it end: {command('watch', id)}")
