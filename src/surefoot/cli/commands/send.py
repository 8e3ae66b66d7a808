"""`surefoot send`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from surefoot.cli import parsing
from surefoot.cli.startup import asynchronous, connected

if TYPE_CHECKING:
    pass


@click.command()
@click.argument("id")
@click.argument("text")
@asynchronous
async def send(id: str, text: str) -> None:
    """Steer an open run. TEXT may be @FILE, or - for the standard input."""
    message = parsing.text_of(text)
    async with connected() as client:
        await client.get(id).send(message)
    click.echo("Sent. The model sees it at its next turn.")
