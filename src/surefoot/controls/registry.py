"""The logs that a worker or a client uses. Each remembers how far it has read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache, partial

from temporalio.client import Client

from surefoot.controls.keys import BusinessKey
from surefoot.controls.operations import Operations
from surefoot.controls.pauses import Pauses
from surefoot.controls.quotas import QuotaLog
from surefoot.records.base import canonical, digest

_REMEMBERED = 1000


@dataclass(frozen=True)
class Isolation:
    """Gives a test keys and quotas of its own, and its own time."""

    name: str = ""
    now: Callable[[], datetime] = lambda: datetime.now(UTC)


class Controls:
    def __init__(self, client: Client, isolation: Isolation | None = None) -> None:
        isolation = isolation or Isolation()
        self._client, self._within, self.now = client, isolation.name, isolation.now
        self.pauses = lru_cache(_REMEMBERED)(partial(Pauses, client))
        self.operations = lru_cache(_REMEMBERED)(partial(Operations, client))
        self._quotas = lru_cache(_REMEMBERED)(partial(QuotaLog, client, now=self.now))

    def key(self, tool: str, text: str) -> BusinessKey:
        return BusinessKey(self._client, self._id("key", tool, text), tool, text, self.now)

    def quota(self, name: str, key: str | None) -> QuotaLog:
        return self._quotas(self._id("quota", name, key))

    def _id(self, kind: str, name: str, key: str | None) -> str:
        """A key may be personal data, and no codec covers an id."""
        return f"surefoot-{kind}-{digest(canonical([self._within, name, key]))}"
