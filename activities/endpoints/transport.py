"""HTTP, through the openai package's client but none of its types.

Importing this module takes about a second, so `calls` does that in a thread.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from importlib import import_module

import httpx2
import openai

from surefoot.activities.endpoints import failures
from surefoot.activities.endpoints.address import Address
from surefoot.activities.endpoints.dialects import OPENAI_URL
from surefoot.activities.endpoints.failures import Failure
from surefoot.activities.endpoints.receiving import Receiver

_CONNECT_SECONDS = 10
_DRAIN_SECONDS = 0.25
_ALWAYS = {"content-type": "application/json", "user-agent": "surefoot"}
# A first request would import these on the event loop.
_LATE_IMPORTS = ("anyio._backends._asyncio", "httpcore2._backends.anyio")


class Transport:
    def __init__(self, *, use_proxies: bool) -> None:
        for name in _LATE_IMPORTS:
            with suppress(ImportError):
                import_module(name)
        timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
        # No limit, since each model has its own. No redirects, which would pass on a key.
        http = httpx2.AsyncClient(
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=256),
            trust_env=use_proxies,
            follow_redirects=False,
        )
        # Each request brings its own whole URL and its own key.
        self._client = openai.AsyncOpenAI(
            api_key="unused",
            admin_api_key="",
            base_url=OPENAI_URL,
            max_retries=0,
            timeout=timeout,
            http_client=http,
        )
        self._ambient: dict[str, str | openai.Omit] = {"authorization": openai.omit}
        names = (name.lower() for name in self._client.default_headers)
        self._bare = dict.fromkeys(names, openai.omit) | self._ambient | _ALWAYS

    async def post(self, address: Address, body: bytes, receiver: Receiver) -> None:
        """Sends the request and feeds the receiver a whole reply, or raises `Failure`."""
        headers = {**(self._ambient if address.ambient else self._bare), **address.headers}
        try:
            response = await self._client.post(
                address.url,
                cast_to=httpx2.Response,
                content=body,
                options={"headers": headers},
                stream=True,
            )
        except openai.APIStatusError as error:
            refusal = error.response
            raise failures.from_response(
                refusal.status_code, refusal.text, refusal.headers
            ) from None
        except (openai.APIConnectionError, httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise Failure("unavailable", "could not be reached", detail=_cause(error)) from None
        try:
            await _receive(response.aiter_bytes(), receiver)
        except (httpx2.HTTPError, OSError) as error:
            if receiver.draft.finish is None:
                raise Failure("unavailable", "broke off its reply", detail=_cause(error)) from None
        finally:
            await response.aclose()
        receiver.close()

    async def aclose(self) -> None:
        await self._client.close()


async def _receive(chunks: AsyncIterator[bytes], receiver: Receiver) -> None:
    async for chunk in chunks:
        receiver.feed(chunk)
        if receiver.ended:
            # Only a body that was read to its end leaves its connection fit for the next call.
            with suppress(TimeoutError):
                async with asyncio.timeout(_DRAIN_SECONDS):
                    async for _ in chunks:
                        pass
            return


def _cause(error: BaseException) -> str:
    cause = error.__cause__ or error
    return str(cause) or type(cause).__name__
