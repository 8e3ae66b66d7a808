"""Every use of a private part of temporalio. Look here first when a new version breaks a test."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import temporalio.converter
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.bridge.proto import ActivityHeartbeat as ActivityHeartbeat
from temporalio.bridge.proto import ActivityTaskCompletion as ActivityTaskCompletion
from temporalio.bridge.proto.activity_task import ActivityTask as ActivityTask
from temporalio.client import Client
from temporalio.converter import (
    DataConverter,
    SerializationContext,
    StorageDriverStoreContext,
    WithSerializationContext,
)
from temporalio.service import ServiceClient

if TYPE_CHECKING:
    from temporalio.worker import Worker

# The SDK hides the message of every error in a payload store but this one, which it does not
# export. Should that move, our message is still there as the cause.
if TYPE_CHECKING:
    ExternalStorageError = Exception
else:
    _module = getattr(temporalio.converter, "_extstore", None)
    ExternalStorageError = getattr(_module, "ExternalStorageError", Exception)

Around = Callable[[str, Any, Callable[[], Awaitable[Any]]], Awaitable[Any]]
"""Gets the name of a call to Temporal, its request, and a function that makes it."""

_BRIDGE_METHODS = ("poll_activity_task", "record_activity_heartbeat", "complete_activity_task")


def is_activity(function: Callable[..., Any]) -> bool:
    return hasattr(function, "__temporal_activity_definition")


def activity_name(function: Callable[..., Any]) -> str | None:
    """`None` for a dynamic activity."""
    return activity._Definition.must_from_callable(function).name


def workflow_name(kind: type) -> str | None:
    """`None` for a dynamic workflow."""
    return workflow._Definition.must_from_class(kind).name


def mark_as_shut_down(worker: Worker) -> None:
    worker._shutdown_complete_event.set()


def wrap_bridge(worker: Worker, wrap: Callable[..., object]) -> bool:
    """Take over how a worker polls for, heartbeats and completes activities, if that can be done.

    `wrap` gets those three methods of the bridge to the core, and returns an object with its own.
    """
    bridge = getattr(worker, "_bridge_worker", None)
    if not all(hasattr(bridge, name) for name in _BRIDGE_METHODS):
        return False
    wrapper = wrap(*(getattr(bridge, name) for name in _BRIDGE_METHODS))
    for name in _BRIDGE_METHODS:
        setattr(bridge, name, getattr(wrapper, name))
    return True


class QuickConverter(DataConverter):
    """Converts as its base does, with less work for a small payload.

    For each payload, the SDK asks every part whether it wants a serialization context, builds the
    parts anew, and goes through the payload store's code whatever the size. If it renames one of
    these methods, the override is no longer called, and nothing is lost but time.
    """

    @cached_property
    def _wants_context(self) -> bool:
        parts = (self.payload_codec, self.failure_converter, self.external_storage)
        kinds = (self.payload_converter_class, *map(type, parts))
        return any(issubclass(kind, WithSerializationContext) for kind in kinds)

    def with_context(self, context: SerializationContext) -> Self:
        return super().with_context(context) if self._wants_context else self

    def _with_store_context(self, store_ctx: StorageDriverStoreContext) -> DataConverter:
        bound = object.__new__(type(self))
        vars(bound).update(vars(self))
        if storage := self.external_storage:
            vars(bound)["external_storage"] = storage._with_store_context(store_ctx)
        return bound

    async def _external_store_payload_sequence(self, payloads: Sequence[Payload]) -> list[Payload]:
        storage = self.external_storage
        if storage and any(each.ByteSize() >= storage.payload_size_threshold for each in payloads):
            return await super()._external_store_payload_sequence(payloads)
        return list(payloads)

    async def _external_retrieve_payload_sequence(
        self, payloads: Sequence[Payload]
    ) -> list[Payload]:
        if all(each.metadata.get("encoding") == b"json/plain" for each in payloads):
            return list(payloads)
        return await super()._external_retrieve_payload_sequence(payloads)


def wrap_calls(client: Client, around: Around) -> Client:
    """The same connection, but `around` makes each call, other than a worker's polling."""
    config = client.config(active_config=True)
    config["service_client"], config["plugins"] = _Wrapped(client.service_client, around), []
    return Client(**config)


def is_wrapped(client: Client) -> bool:
    return isinstance(client.service_client, _Wrapped)


class _Wrapped(ServiceClient):
    def __init__(self, inner: ServiceClient, around: Around) -> None:
        super().__init__(inner.config)
        self._inner = inner
        self._around = around

    @property
    def worker_service_client(self) -> Any:
        return self._inner.worker_service_client

    def update_rpc_metadata(self, metadata: Any) -> None:
        self._inner.update_rpc_metadata(metadata)

    def update_api_key(self, api_key: str | None) -> None:
        self._inner.update_api_key(api_key)

    async def _rpc_call(self, rpc: str, req: Any, *args: Any, **kwargs: Any) -> Any:
        return await self._around(
            rpc, req, lambda: self._inner._rpc_call(rpc, req, *args, **kwargs)
        )
