"""Waiting out a Temporal that answers RESOURCE_EXHAUSTED, for all of a client's calls at once."""

from __future__ import annotations

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from surefoot.temporal_private import is_wrapped, wrap_calls

T = TypeVar("T")

logger = logging.getLogger("surefoot")

PATIENCE_SECONDS = 120.0
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 5.0
# gRPC uses the same status for a message that is too large, which no wait mends.
_TOO_LARGE = "larger than max"


def waiting_out_throttling(client: Client) -> Client:
    """The same connection, for as long as `PATIENCE_SECONDS`. The SDK gives up after ten."""
    if is_wrapped(client):
        return client
    return wrap_calls(client, lambda rpc, request, call: patiently(call))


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
