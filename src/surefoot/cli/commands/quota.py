"""`surefoot quota`."""

from __future__ import annotations

import click

from surefoot.cli import options
from surefoot.cli.parsing import read_key
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected


@click.command()
@click.argument("name")
@click.argument("key", required=False)
@options.json_option
@async_command
async def quota(name: str, key: str | None, as_json: bool) -> None:
    """Show what is used and left of the quota NAME. If it has a `key`, give one as KEY."""
    async with connected() as client:
        usage = await client.quota(name, key and read_key(key))

    from surefoot.cli.render.controls import show_quota
    from surefoot.cli.render.terminal import Screen

    if as_json:
        print_json(usage)
    elif usage:
        show_quota(Screen(), usage)
    elif key is None:
        Screen().say(f"No call has used the quota {name}. If it has a `key`, give one after NAME.")
    else:
        Screen().say(f"No call has used the quota {name} for {key}.")
