"""`surefoot console`."""

from __future__ import annotations

from typing import Any

import click

from surefoot.cli.startup import async_command, connected


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8400, show_default=True)
@click.option(
    "--allow-host",
    "allowed_hosts",
    multiple=True,
    metavar="NAME",
    envvar="SUREFOOT_CONSOLE_HOSTS",
    help="A name by which the console is reached, besides localhost. May be repeated.",
)
@click.option(
    "--trust-proxy",
    "proxies",
    multiple=True,
    metavar="ADDRESS",
    envvar="SUREFOOT_CONSOLE_PROXIES",
    help="The address or range of a proxy that signs people in. May be repeated.",
)
@click.option(
    "--user-header",
    default="X-Forwarded-User",
    show_default=True,
    metavar="NAME",
    envvar="SUREFOOT_CONSOLE_USER_HEADER",
    help="The header in which that proxy names the person.",
)
@async_command
async def console(**options: Any) -> None:
    """Serve the web page on which people decide requests and follow runs.

    It prints a link with a new token in it. To choose the token, set SUREFOOT_CONSOLE_TOKEN.
    """
    from surefoot.cli.interrupts import interrupts
    from surefoot.console import serving

    async with connected() as client, serving(client, **options) as url:
        with interrupts() as stop:
            click.echo(f"Console: {url}")
            await stop.wait()
