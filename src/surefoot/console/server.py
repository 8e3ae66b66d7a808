"""Uvicorn as a guest on someone else's event loop."""

from __future__ import annotations

import asyncio
import errno
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp

from surefoot.errors import UsageError

# Long enough for a decision on its way to get its answer.
_DRAIN_SECONDS = 6


class _Guest(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


@asynccontextmanager
async def listening(
    app: ASGIApp, host: str, port: int, what: str = "console"
) -> AsyncIterator[str]:
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        # Trust in a proxy rests on the peer's own address, which no header may replace.
        proxy_headers=False,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    server = _Guest(config)
    with _bind(host, port, what) as listener:
        shown = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        url = f"http://{shown}:{listener.getsockname()[1]}/"
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield url
        finally:
            # Uvicorn does not close what it was still opening when told to exit.
            while not (server.started or task.done()):
                await asyncio.sleep(0.01)
            server.should_exit = True
            await task


def _bind(host: str, port: int, what: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if not 0 <= port <= 65535:
        raise UsageError(f"{port} is not a port. Use one from 1 to 65535, or 0 for any.")
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UsageError(
                f"The {what}'s port {port} is in use. Stop what has it, or choose another port."
            ) from None
        raise UsageError(
            f"The {what} cannot listen on {host}:{port}: {error.strerror}. "
            "Give an address of this machine, such as 127.0.0.1."
        ) from None
    # Without this, each answer on a kept connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
