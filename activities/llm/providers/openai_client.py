"""Sending through the openai package, which takes most of a second to import."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, cast

import httpx2
from openai import (
    APIConnectionError,
    APIStatusError,
    AsyncAzureOpenAI,
    AsyncOpenAI,
    AsyncStream,
    Omit,
    RequestOptions,
    omit,
)

from surefoot.activities.llm import failures
from surefoot.activities.llm.address import Address
from surefoot.activities.llm.profiles import OPENAI_URL

_MOST_CLIENTS = 256
_PLAIN_HEADERS = {
    "accept": "application/json",
    "content-type": "application/json",
    "user-agent": "surefoot",
}


class Clients:
    """One client for each endpoint and key, all on one pool of connections."""

    def __init__(self, http: httpx2.AsyncClient) -> None:
        self._http = http
        self._client = lru_cache(_MOST_CLIENTS)(self._new_client)
        # The first client imports more of the package and reads the platform's files.
        self._new_client(OPENAI_URL, "", azure=False, ambient=False)

    async def send(self, address: Address, body: bytes) -> httpx2.Response:
        client, headers = self._client(
            address.shown, address.key, azure=address.profile.azure, ambient=address.ambient
        )
        options: RequestOptions = {
            "headers": {**headers, **address.headers},
            # Azure's client always adds one. The URL has its own if the endpoint needs it.
            "params": {"api-version": omit},
        }
        try:
            # The raw response: the package's types and decoder refuse what many endpoints send.
            response = await client.post(
                address.url,
                content=body,
                options=options,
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
        return cast(httpx2.Response, response)

    def _new_client(
        self, url: str, key: str, *, azure: bool, ambient: bool
    ) -> tuple[AsyncOpenAI, dict[str, str | Omit]]:
        # A credential that is left as None would be read from the environment.
        shared: dict[str, Any] = {
            "base_url": url,
            "admin_api_key": "",
            "max_retries": 0,
            "http_client": self._http,
        }
        if not (azure and key):
            client = AsyncOpenAI(api_key=key, **shared)
        elif key.startswith("eyJ"):  # Entra tokens are JWTs.
            client = AsyncAzureOpenAI(azure_ad_token=key, api_version="", **shared)
        else:
            client = AsyncAzureOpenAI(api_key=key, api_version="", **shared)
        return client, _overrides(client, ambient=ambient)


def _overrides(client: AsyncOpenAI, *, ambient: bool) -> dict[str, str | Omit]:
    """Headers that keep the environment's settings from an endpoint they are not meant for.

    Every client takes `OPENAI_ORG_ID`, `OPENAI_PROJECT_ID` and `OPENAI_CUSTOM_HEADERS` into its
    default headers, whatever its URL, and lets the last of them replace its key.
    """
    headers: dict[str, str | Omit] = {"authorization": omit, "x-stainless-retry-count": omit}
    if not ambient:
        headers |= {name.lower(): omit for name in client.default_headers} | _PLAIN_HEADERS
    return headers | {name.lower(): value for name, value in client.auth_headers.items()}
