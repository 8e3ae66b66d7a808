"""A web app for approvers and whoever is on call, and its JSON API.

Needs the `console` extra.
"""

from __future__ import annotations

import asyncio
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
    task_queues: Sequence[str] = (),
    operate: bool = False,
    view_token: str | None = None,
    operate_token: str | None = None,
    groups_header: str = "X-Forwarded-Groups",
    viewers: Sequence[str] = (),
    deciders: Sequence[str] = (),
    operators: Sequence[str] = (),
    sign_out_url: str | None = None,
) -> AsyncIterator[str]:
    """Serve the console on this event loop, and give the URL to open. Signals are left alone.

    Args:
        client: Whose task queue the console shows.
        host: The address to listen on.
        port: 0 takes any free one.
        token: Lets its holder view and decide. Defaults to `SUREFOOT_CONSOLE_TOKEN`. With
            neither a token nor `proxies`, one is made up, and the URL carries it.
        proxies: Addresses or ranges of the authenticating proxies to trust.
        user_header: Where such a proxy puts the name of the person who signed in.
        allowed_hosts: The names by which the console is reached, besides `localhost` and `host`.
        task_queues: Those to show, in place of the client's.
        operate: Lets the holder of `token` operate runs too.
        view_token: Lets its holder only view. Defaults to `SUREFOOT_CONSOLE_VIEW_TOKEN`.
        operate_token: Lets its holder view and operate. Defaults to
            `SUREFOOT_CONSOLE_OPERATE_TOKEN`.
        groups_header: Where the proxy lists that person's groups, with commas between them.
        viewers: The groups that may view, besides the next two. Unless given, everyone may.
        deciders: The groups that may decide requests. Unless given, everyone may.
        operators: The groups that may cancel, pause, resume, retry and send. Unless given, none.
        sign_out_url: The proxy's page that signs a person out.
    """
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise UsageError(needs_extra("The console", "console"))
    from surefoot.console.access import Access
    from surefoot.console.api import Api
    from surefoot.console.app import console_app
    from surefoot.console.index import RunIndex
    from surefoot.console.queues import Queues
    from surefoot.console.rights import Groups, Tokens
    from surefoot.console.server import listening

    tokens = Tokens(token, view_token, operate_token, operate=operate, make_up=not proxies)
    groups = Groups(groups_header, viewers, deciders, operators)
    access = Access(tokens, proxies, user_header, groups, [host, *allowed_hosts])
    queues, closing = Queues(client, task_queues), asyncio.Event()
    index = RunIndex(queues)
    app = console_app(Api(queues, index, closing, sign_out_url), access)
    async with index.kept_up(), listening(app, host, port) as url:
        try:
            # A fragment reaches no server's log. A token that was given is never repeated.
            yield f"{url}#token={tokens.made_up}" if tokens.made_up else url
        finally:
            closing.set()
