"""Sending through the anthropic package, which takes over a second to import."""

from __future__ import annotations

from collections.abc import AsyncIterator
from functools import lru_cache
from typing import cast

import httpx2
from anthropic import APIConnectionError, APIStatusError, AsyncAnthropic, AsyncStream, Omit, omit

from surefoot.activities.llm import failures
from surefoot.activities.llm.address import Address
from surefoot.activities.llm.profiles import ANTHROPIC_URL

_MOST_CLIENTS = 256
_PLAIN_HEADERS = {
    "accept": "application/json",
    "anthropic-version": "2023-06-01",
    "content-type": "application/json",
    "user-agent": "surefoot",
}


class _Body(httpx2.AsyncByteStream):
    """Fails as httpx2 does. The package puts an error of its own around a broken connection's."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                yield chunk
        except APIConnectionError as error:
            raise httpx2.ReadError(str(error.__cause__ or error)) from None

    async def aclose(self) -> None:
        await self._stream.aclose()


class Clients:
    """One client for each endpoint and key, all on one pool of connections."""

    def __init__(self, http: httpx2.AsyncClient) -> None:
        self._http = http
        self._client = lru_cache(_MOST_CLIENTS)(self._new_client)
        # The first client imports more of the package and reads the platform's files.
        self._new_client(ANTHROPIC_URL, "", ambient=False)

    async def send(self, address: Address, body: bytes) -> httpx2.Response:
        client, headers = self._client(address.shown, address.key, ambient=address.ambient)
        try:
            posted = await client.post(
                address.url,
                content=body,
                options={"headers": {**headers, **address.headers}},
                cast_to=httpx2.Response,
                stream=True,
                stream_cls=AsyncStream[object],
            )
        except APIStatusError as error:
            return error.response
        except APIConnectionError as error:
            cause = error.__cause__ or error
            raise failures.from_connection("could not be reached", cause) from None
        except httpx2.HTTPError as error:  # The package reads an error's body before it raises.
            raise failures.from_connection("broke off its reply", error) from None
        response = cast(httpx2.Response, posted)
        response.stream = _Body(cast(httpx2.AsyncByteStream, response.stream))
        return response

    def _new_client(
        self, url: str, key: str, *, ambient: bool
    ) -> tuple[AsyncAnthropic, dict[str, str | Omit]]:
        # Even an empty key keeps the package from looking for credentials by itself.
        client = AsyncAnthropic(
            api_key=key, base_url=url, max_retries=0, http_client=self._http, open_telemetry=False
        )
        # Every client takes `ANTHROPIC_CUSTOM_HEADERS` into its defaults, whatever its URL.
        headers: dict[str, str | Omit] = {"authorization": omit, "x-api-key": omit}
        if not ambient:
            headers |= {name.lower(): omit for name in client.default_headers} | _PLAIN_HEADERS
        if key:
            headers |= {name.lower(): value for name, value in client.auth_headers.items()}
        return client, headers
