"""Starting a command: its event loop and its client. Nothing slow is imported until it is used."""

from __future__ import annotations

import atexit
import functools
import gc
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, ParamSpec

if TYPE_CHECKING:
    from surefoot.client.client import Client

P = ParamSpec("P")


def async_command(body: Callable[P, Coroutine[Any, Any, int | None]]) -> Callable[P, None]:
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
