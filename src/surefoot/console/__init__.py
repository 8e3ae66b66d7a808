"""A web page for the people who approve, and its JSON API. Needs the `console` extra."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from surefoot.errors import UsageError, needs_extra

if TYPE_CHECKING:
    from surefoot.client.client import Client

__all__ = ["serving"]


@asynccontextmanager
async def serving(
    client: Client,
    *,
    host: str = "127.0.0.1",
    port: int = 8400,
    token: str | None = None,
    proxies: Sequence[str] = (),
    user_header: str = "X-Forwarded-User",
    allowed_hosts: Sequence[str] = (),
) -> AsyncIterator[str]:
    """Serve the console on this event loop, and give the URL to open. Signals are left alone.

    Args:
        client: Whose task queue the console shows.
        host: The address to listen on.
        port: 0 takes any free one.
        token: Lets its holder read and decide. Defaults to `SUREFOOT_CONSOLE_TOKEN`. With
            neither a token nor `proxies`, one is made up, and the URL carries it.
        proxies: Addresses or ranges of the authenticating proxies to trust.
        user_header: Where such a proxy puts the name of the person who signed in.
        allowed_hosts: The names by which the console is reached, besides `localhost` and `host`.
    """
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise UsageError(needs_extra("The console", "console"))
    from surefoot.console.access import Access
    from surefoot.console.app import console_app
    from surefoot.console.server import listening

    access = Access(token, proxies, user_header, [host, *allowed_hosts])
    async with listening(console_app(client, access), host, port) as url:
        # A fragment reaches no server's log. A token that was given is never repeated.
        yield f"{url}#token={access.made_up}" if access.made_up else url
