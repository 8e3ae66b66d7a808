"""HTTP. Making a `Transport` is slow, so `calls` does that in a thread.

Requests go straight to httpx2, which the openai package is built on. That package's own client
takes a second to import and adds to every call, and Surefoot needs none of its types or retries.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from importlib import import_module

import httpx2

from surefoot.activities.llm import failures
from surefoot.activities.llm.address import Address
from surefoot.activities.llm.failures import Failure
from surefoot.activities.llm.stream import StreamReader

_CONNECT_SECONDS = 10
_DRAIN_SECONDS = 0.25
_ALWAYS = {
    "accept": "application/json",
    "content-type": "application/json",
    "user-agent": "surefoot",
}
_AMBIENT = ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_CUSTOM_HEADERS")
# A first request would import these on the event loop.
_LATE_IMPORTS = ("anyio._backends._asyncio", "httpcore2._backends.anyio")


class Transport:
    def __init__(self, *, use_proxies: bool) -> None:
        for name in _LATE_IMPORTS:
            with suppress(ImportError):
                import_module(name)
        # No limit, since each model has its own. No redirects, which would pass on a key.
        self._http = httpx2.AsyncClient(
            headers=_ALWAYS,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=256),
            trust_env=use_proxies,
            follow_redirects=False,
        )
        self._ambient = _ambient_headers(self._http)

    async def post(self, address: Address, body: bytes, reader: StreamReader) -> None:
        """Sends the request and feeds the reader a whole reply, or raises `Failure`."""
        headers = {**(self._ambient if address.ambient else {}), **address.headers}
        try:
            request = self._http.build_request("POST", address.url, content=body, headers=headers)
            response = await self._http.send(request, stream=True)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            raise Failure("unavailable", "could not be reached", detail=_cause(error)) from None
        try:
            if not response.is_success:
                raise await _refusal(response)
            await _receive(response.aiter_bytes(), reader)
        except (httpx2.HTTPError, OSError) as error:
            if reader.builder.finish is None:
                raise Failure("unavailable", "broke off its reply", detail=_cause(error)) from None
        finally:
            await response.aclose()
        reader.close()

    async def aclose(self) -> None:
        await self._http.aclose()


def _ambient_headers(http: httpx2.AsyncClient) -> dict[str, str]:
    """What the openai package makes of its own variables."""
    if not any(map(os.environ.get, _AMBIENT)):
        return {}

    import openai

    client = openai.AsyncOpenAI(api_key="unused", admin_api_key="", http_client=http)
    headers = {name.lower(): value for name, value in client.default_headers.items()}
    headers.pop("authorization", None)
    return {name: value for name, value in headers.items() if isinstance(value, str)}


async def _refusal(response: httpx2.Response) -> Failure:
    await response.aread()
    return failures.from_response(response.status_code, response.text, response.headers)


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


def _cause(error: BaseException) -> str:
    cause = error.__cause__ or error
    return str(cause) or type(cause).__name__
