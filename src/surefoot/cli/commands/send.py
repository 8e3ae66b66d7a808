"""`surefoot send`."""

from __future__ import annotations

import click

from surefoot.cli import parsing
from surefoot.cli.startup import async_command, connected


@click.command()
@click.argument("id")
@click.argument("text")
@async_command
async def send(id: str, text: str) -> None:
    """Steer an open run. TEXT may be @FILE, or - for the standard input."""
    message = parsing.text_of(text)
    async with connected() as client:
        await client.get(id).send(message)
    click.echo("Sent. The model sees it at its next turn.")
