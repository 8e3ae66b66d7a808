"""What commands share: a way to be async, a client, an app, and JSON in and out.

Nothing slow is imported until it is used. A `SurefootError` that leaves a command becomes one
message and an exit status.
"""

from __future__ import annotations

import atexit
import functools
import gc
import json
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, ParamSpec

import click

from surefoot.workers import loader

if TYPE_CHECKING:
    from surefoot.client.client import Client

P = ParamSpec("P")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def asynchronous(body: Callable[P, Coroutine[Any, Any, int | None]]) -> Callable[P, None]:
    """Run an async command. What it returns is its exit status."""

    @functools.wraps(body)
    def command(*args: P.args, **kwargs: P.kwargs) -> None:
        import asyncio

        # Collecting what the big imports made, just before the process ends, is time lost.
        atexit.register(gc.freeze)
        if status := asyncio.run(body(*args, **kwargs)):
            sys.exit(status)

    return command


def prestart() -> None:
    """Have the embedded server, if it is the one to be used, start during the slow imports."""
    from surefoot.connection import embedded

    embedded.prestart()


def open_app(spec: str) -> loader.Loaded:
    """Import APP or APP:NAME for a command that will connect."""
    source = loader.locate(spec)
    prestart()
    return source.load()


@asynccontextmanager
async def connected() -> AsyncIterator[Client]:
    """A client with no worker."""
    prestart()
    from surefoot.client.connect import connect

    client = await connect()
    try:
        yield client
    finally:
        await client.close()


def json_text(value: object, *, indent: int | None = 2) -> str:
    """Records or plain data as JSON in which any script is readable and nothing is unseen."""
    from surefoot.records.base import to_json, visible

    text = json.dumps(to_json(value), ensure_ascii=False, indent=indent)
    unseen = {ord(each): json.dumps(each)[1:-1] for each in set(text) if visible(each) != each}
    return text.translate(unseen)


def print_json(value: object, *, indent: int | None = 2) -> None:
    click.echo(json_text(value, indent=indent))
