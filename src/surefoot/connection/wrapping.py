"""Getting between a Temporal client and its connection, where every call passes."""

from __future__ import annotations

from typing import Any

from temporalio.client import Client
from temporalio.service import ServiceClient


class ServiceWrapper(ServiceClient):
    """A subclass implements `_rpc_call`. A worker's own polling does not pass through it."""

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


def with_service(client: Client, service: ServiceClient) -> Client:
    config = client.config(active_config=True)
    config["service_client"], config["plugins"] = service, []
    return Client(**config)
