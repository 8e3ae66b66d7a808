"""Waiting out a Temporal that answers RESOURCE_EXHAUSTED, for all of a client's calls at once."""

from __future__ import annotations

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode, ServiceClient

T = TypeVar("T")

logger = logging.getLogger("surefoot")

PATIENCE_SECONDS = 120.0
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 5.0
# gRPC uses the same status for a message that is too large, which no wait mends.
_TOO_LARGE = "larger than max"


def waiting_out_throttling(client: Client) -> Client:
    """The same connection, for as long as `PATIENCE_SECONDS`. The SDK gives up after ten."""
    if isinstance(client.service_client, _Patient):
        return client
    config = client.config(active_config=True)
    config["service_client"], config["plugins"] = _Patient(client.service_client), []
    return Client(**config)


class _Patient(ServiceClient):
    def __init__(self, inner: ServiceClient) -> None:
        super().__init__(inner.config)
        self._inner = inner

    @property
    def worker_service_client(self) -> Any:
        return self._inner.worker_service_client

    def update_rpc_metadata(self, metadata: Any) -> None:
        self._inner.update_rpc_metadata(metadata)

    def update_api_key(self, api_key: str | None) -> None:
        self._inner.update_api_key(api_key)

    async def _rpc_call(self, *args: Any, **kwargs: Any) -> Any:
        return await patiently(lambda: self._inner._rpc_call(*args, **kwargs))


async def patiently(call: Callable[[], Awaitable[T]]) -> T:
    wait, ends = _FIRST_WAIT, time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return await call()
        except (RPCError, RuntimeError) as error:
            if not _is_throttled(error) or time.monotonic() > ends:
                raise
            if wait == _FIRST_WAIT:
                logger.warning("Temporal is over its rate limit. Waiting for it.")
        await asyncio.sleep(wait * random.uniform(0.5, 1))
        wait = min(2 * wait, _LONGEST_WAIT)


def _is_throttled(error: Exception) -> bool:
    if isinstance(error, RPCError):
        return error.status == RPCStatusCode.RESOURCE_EXHAUSTED and _TOO_LARGE not in error.message
    return "code: ResourceExhausted" in str(error)  # A failure to connect has only its text.
