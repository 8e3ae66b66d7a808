"""The logs that a worker or a client uses. Each remembers how far it has read."""

from __future__ import annotations

from functools import lru_cache, partial

from temporalio.client import Client

from surefoot.controls.keys import BusinessKey
from surefoot.controls.pauses import Pauses
from surefoot.controls.quotas import QuotaLog, quota_id

_REMEMBERED = 1000


class Controls:
    def __init__(self, client: Client, scope: str = "") -> None:
        """`scope` keeps the keys and quotas of one test apart from those of the next."""
        self._client, self._scope = client, scope
        self.pauses = lru_cache(_REMEMBERED)(partial(Pauses, client))
        self._quotas = lru_cache(_REMEMBERED)(partial(QuotaLog, client))

    def key(self, tool: str, text: str) -> BusinessKey:
        return BusinessKey(self._client, self._scope, tool, text)

    def quota(self, name: str, key: str | None) -> QuotaLog:
        return self._quotas(quota_id(self._scope, name, key))
