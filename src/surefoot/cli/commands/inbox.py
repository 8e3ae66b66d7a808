"""`surefoot inbox`."""

from __future__ import annotations

from typing import Any

import click

from surefoot.cli import options
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected


@click.command()
@options.caller_option
@options.json_option
@async_command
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
