"""`surefoot notify`."""

from __future__ import annotations

import click

from surefoot.cli import parsing
from surefoot.cli.startup import async_command, connected


@click.command()
@click.argument("run_id", metavar="ID")
@click.argument("name")
@click.argument("data", required=False)
@click.option("--id", metavar="EVENT_ID", help="The event's own id. The run counts each id once.")
@async_command
async def notify(run_id: str, name: str, data: str | None, id: str | None) -> None:
    """Send the event NAME to an open run, for its ctx.wait_for.

    DATA is JSON, or else text. It may be @FILE, or - for the standard input.
    """
    value = None if data is None else parsing.value_for(None, parsing.text_of(data), "DATA")
    async with connected() as client:
        await client.notify(run_id, name, value, id=id)
    click.echo(f"Sent. `surefoot show {run_id}` says whether the run consumed or ignored it.")
