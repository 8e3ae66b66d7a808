"""`surefoot demo`."""

from __future__ import annotations

import click

from surefoot.cli import options
from surefoot.cli.startup import async_command, prestart


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Approve the refund without asking.")
@click.option(
    "--order", metavar="ID", help="One of the shop's orders, 1001 to 1005.  [default: a new one]"
)
@options.id_option
@async_command
async def demo(yes: bool, order: str | None, id: str | None) -> int:
    """Watch a refund desk plan, decide, and wait for your approval. It needs no key.

    It uses the model that SUREFOOT_MODEL names, and otherwise a scripted stand-in.
    """
    prestart()

    from surefoot.cli.demo_session import run_demo

    return await run_demo(order, id, yes=yes)
