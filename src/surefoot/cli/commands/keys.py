"""`surefoot key` and `release`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from surefoot.cli import options
from surefoot.cli.parsing import read_key
from surefoot.cli.render.json_output import print_json
from surefoot.cli.startup import async_command, connected

if TYPE_CHECKING:
    from surefoot.records.controls import KeyStatus

_KEY = """KEY is what the `once` of TOOL gives. Write a tuple as JSON: '["acme", 17]'."""


@click.command(epilog=_KEY)
@click.argument("tool")
@click.argument("key")
@options.json_option
@async_command
async def key(tool: str, key: str, as_json: bool) -> None:
    """Show whether TOOL has taken effect for KEY, and in which run."""
    async with connected() as client:
        _show(await client.key(tool, read_key(key)), as_json)


@click.command(epilog=_KEY)
@click.argument("tool")
@click.argument("key")
@options.by_option
@click.option("--reason", required=True, help="Kept on record.")
@options.json_option
@async_command
async def release(tool: str, key: str, by: str, reason: str, as_json: bool) -> None:
    """Free a key that is done or in doubt. The next call of TOOL with it can take effect."""
    async with connected() as client:
        _show(await client.release(tool, read_key(key), by=by, reason=reason), as_json)


def _show(status: KeyStatus, as_json: bool) -> None:
    from surefoot.cli.render.controls import show_key
    from surefoot.cli.render.terminal import Screen

    if as_json:
        print_json(status)
    else:
        show_key(Screen(), status)
