"""A worker's answers to an orchestrator's probes.

They are given on the worker's own event loop, so a loop that is blocked fails them.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from datetime import timedelta
from http import HTTPStatus

from temporalio.client import Client
from temporalio.service import RPCError

from surefoot.errors import UsageError

_READ_SECONDS = 5
_TEMPORAL_TIMEOUT = timedelta(seconds=2)


class Health:
    """`/healthz` passes while the process lives, so that it is not killed as it drains.

    `/readyz` passes while the worker takes work and Temporal answers.
    """

    def __init__(self) -> None:
        self._temporal: Client | None = None

    @contextmanager
    def ready(self, temporal: Client) -> Iterator[None]:
        self._temporal = temporal
        try:
            yield
        finally:
            self._temporal = None

    @asynccontextmanager
    async def listening(self, host: str, port: int) -> AsyncIterator[str]:
        try:
            server = await asyncio.start_server(self._serve, host, port)
        except OSError as error:
            raise UsageError(
                f"Health checks cannot listen on {host}:{port} ({error.strerror}). "
                "Choose another --health-port or --health-host."
            ) from None
        with closing(server):
            shown = f"[{host}]" if ":" in host else host
            yield f"http://{shown}:{server.sockets[0].getsockname()[1]}"

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        broken = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)
        with closing(writer), suppress(*broken):
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _READ_SECONDS)
            method, target, _ = head.decode("latin-1").split(" ", 2)
            status, said = await self._answer(target.partition("?")[0])
            body = f"{said}\n"
            writer.write(
                f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: text/plain\r\n"
                f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
                f"{'' if method == 'HEAD' else body}".encode()
            )
            await writer.drain()

    async def _answer(self, path: str) -> tuple[HTTPStatus, str]:
        if path == "/healthz":
            return HTTPStatus.OK, "alive"
        if path != "/readyz":
            return HTTPStatus.NOT_FOUND, "Ask for /healthz or /readyz."
        if not self._temporal:
            return HTTPStatus.SERVICE_UNAVAILABLE, "starting or draining"
        with suppress(RPCError):
            if await self._temporal.service_client.check_health(timeout=_TEMPORAL_TIMEOUT):
                return HTTPStatus.OK, "ready"
        return HTTPStatus.SERVICE_UNAVAILABLE, "Temporal does not answer"
