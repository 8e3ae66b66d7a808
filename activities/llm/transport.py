"""A worker's connections to models. Making a `Transport` is slow, so `client` uses a thread."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from importlib import import_module

import httpx2

from surefoot.activities.llm import failures
from surefoot.activities.llm.address import Address
from surefoot.activities.llm.providers.base import Provider, Send
from surefoot.activities.llm.stream import StreamReader

_CONNECT_SECONDS = 10
_DRAIN_SECONDS = 0.25
# A first request would import these on the event loop.
_LATE_IMPORTS = ("anyio._backends._asyncio", "httpcore2._backends.anyio")


class Transport:
    def __init__(self, *, use_proxies: bool) -> None:
        for name in _LATE_IMPORTS:
            with suppress(ImportError):
                import_module(name)
        # No limit, since each model has its own. No redirects, which would pass on a key.
        self._http = httpx2.AsyncClient(
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=256),
            trust_env=use_proxies,
            follow_redirects=False,
        )
        self._connecting: dict[Provider, asyncio.Future[Send]] = {}

    async def connect(self, provider: Provider) -> Send:
        """Imports the provider's package in a thread, the first time that it is needed."""
        if provider not in self._connecting:
            connecting = asyncio.to_thread(provider.connect, self._http)
            self._connecting[provider] = asyncio.ensure_future(connecting)
        return await asyncio.shield(self._connecting[provider])

    async def post(
        self, provider: Provider, address: Address, body: bytes, reader: StreamReader
    ) -> None:
        """Sends the request and feeds the reader a whole reply, or raises `Failure`."""
        send = await self.connect(provider)
        try:
            response = await send(address, body)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            raise failures.from_connection("could not be reached", error) from None
        try:
            if not response.is_success:
                await response.aread()
                raise provider.classify_error(response.status_code, response.text, response.headers)
            await _receive(response.aiter_bytes(), reader)
        except (httpx2.HTTPError, OSError) as error:
            if reader.builder.finish is None:
                raise failures.from_connection("broke off its reply", error) from None
        finally:
            await response.aclose()
        reader.close()

    async def aclose(self) -> None:
        await self._http.aclose()


async def _receive(chunks: AsyncIterator[bytes], reader: StreamReader) -> None:
    async for chunk in chunks:
        reader.feed(chunk)
        if reader.ended:
            # Only a body that was read to its end leaves its connection fit for the next call.
            with suppress(TimeoutError):
                async with asyncio.timeout(_DRAIN_SECONDS):
                    async for _ in chunks:
                        pass
            return
