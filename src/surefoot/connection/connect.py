"""Which Temporal to use, and the connection to it."""

from __future__ import annotations

import asyncio
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, Interceptor
from temporalio.converter import DataConverter, DefaultPayloadConverter, PayloadConverter
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime
from temporalio.service import GrpcCompression, RPCError, RPCStatusCode

from surefoot import settings
from surefoot.certificates import certificate_fix
from surefoot.connection.embedded import Lease, find_binary
from surefoot.connection.throttling import patiently, waiting_out_throttling
from surefoot.errors import Unavailable, UsageError
from surefoot.storage.blobs import Folder
from surefoot.storage.converter import with_storage, with_store_and_keys
from surefoot.storage.store import find_store
from surefoot.temporal_private import QuickConverter

_CONNECT_SECONDS = 8
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_CLOUD_DOMAINS = (".tmprl.cloud", ".api.temporal.io")


@dataclass
class Connection:
    temporal: Client
    ui_url: str | None
    embedded: bool
    _lease: Lease | None = field(default=None, repr=False)

    async def close(self) -> None:
        """Let go of the embedded server. Ending the process does the same."""
        if self._lease:
            await asyncio.to_thread(self._lease.release)


class _UsualPayloads(PayloadConverter):
    """Temporal's default converter, made once.

    With a payload store, the SDK makes a converter several times for each workflow task, and asks
    each of its parts whether it wants to know the context.
    """

    _shared = DefaultPayloadConverter()

    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        return self._shared.to_payloads(values)

    def from_payloads(
        self, payloads: Sequence[Payload], type_hints: list[type] | None = None
    ) -> list[Any]:
        return self._shared.from_payloads(payloads, type_hints)


_USUAL = QuickConverter(payload_converter_class=_UsualPayloads)


async def open_connection(
    *,
    data_converter: DataConverter | None = None,
    interceptors: Sequence[Interceptor] = (),
    runtime: Runtime | None = None,
) -> Connection:
    """Connect to the Temporal that its own client configuration names, else to the embedded one."""
    converter = with_storage(data_converter or _USUAL)
    config = _configured()
    config.update(data_converter=converter, interceptors=interceptors, runtime=runtime)
    if address := config.get("target_host"):
        in_cloud = address.rsplit(":", 1)[0].endswith(_CLOUD_DOMAINS)
        ui_url = settings.ui_url() or ("https://cloud.temporal.io" if in_cloud else None)
        return Connection(await _connect(config), ui_url, embedded=False)
    lease = await _take_lease(await find_binary(), settings.home())
    try:
        client = await _connect({**config, "target_host": lease.endpoint.address})
    except BaseException:
        lease.release()
        raise
    return Connection(client, settings.ui_url() or lease.endpoint.ui_url, True, lease)


def _configured() -> dict[str, Any]:
    try:
        config: dict[str, Any] = {**ClientConfig.load_client_connect_config()}
    except (RuntimeError, OSError, ValueError) as error:
        raise UsageError(
            f"Temporal's client configuration cannot be read: {error}. "
            "Check the TEMPORAL_* variables and the file or profile that they name."
        ) from error
    meant_for_a_cluster = config.get("tls") or (config.get("namespace") or "default") != "default"
    if meant_for_a_cluster and not config.get("target_host"):
        raise UsageError(
            "Temporal's client configuration has a namespace, an API key or TLS, but no address. "
            "Set TEMPORAL_ADDRESS, or unset those to use the embedded server."
        )
    config["namespace"] = config.get("namespace") or "default"
    return config


async def _take_lease(binary: Path, home: Path) -> Lease:
    taking = asyncio.get_running_loop().run_in_executor(None, Lease, binary, home)
    try:
        return await asyncio.shield(taking)
    except asyncio.CancelledError:
        # The thread cannot be stopped, so it is undone.
        taking.add_done_callback(lambda done: None if done.exception() else done.result().release())
        raise


async def _connect(config: dict[str, Any]) -> Client:
    address = config["target_host"]
    if address.rsplit(":", 1)[0] in _LOOPBACK:
        # There is no network to spare, and gzip costs the server and the worker on every call.
        config = {**config, "grpc_compression": GrpcCompression.NONE}
    try:
        client = await patiently(
            lambda: asyncio.wait_for(Client.connect(**config), _CONNECT_SECONDS)
        )
        client = waiting_out_throttling(client)
        namespace_id = await _namespace_id(client)
    except (RuntimeError, ValueError, RPCError, TimeoutError) as error:
        fix = certificate_fix(str(error), "TEMPORAL_TLS_SERVER_CA_CERT_PATH") or (
            "Check that it is running, and TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE, TEMPORAL_API_KEY "
            "and TEMPORAL_TLS. With no address set, Surefoot runs a Temporal of its own."
        )
        raise Unavailable(f"Cannot reach Temporal at {address}: {_reason(error)}. {fix}") from error
    if store := find_store(client.data_converter.external_storage):
        store.namespace_id = namespace_id
    return client


async def _namespace_id(client: Client) -> str | None:
    request = DescribeNamespaceRequest(namespace=client.namespace)
    try:
        described = await client.workflow_service.describe_namespace(
            request, timeout=timedelta(seconds=_CONNECT_SECONDS)
        )
    except RPCError as error:
        # An authorizer may allow starting runs and nothing else.
        if error.status == RPCStatusCode.PERMISSION_DENIED:
            return None
        raise
    return described.namespace_info.id or None


def _reason(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer in {_CONNECT_SECONDS} s"
    text = str(error)
    if "ConnectionRefused" in text or "Connection refused" in text:
        return "connection refused"
    return text.rstrip(".")[:400]


async def open_throwaway() -> Connection:
    """Connect to this process's in-memory server, whatever the environment names."""
    lease = _throwaway or await asyncio.to_thread(_start_throwaway, await find_binary())
    converter = with_store_and_keys(_USUAL, Folder(lease.home / "payloads"), keys=())
    client = await _connect({"target_host": lease.endpoint.address, "data_converter": converter})
    return Connection(client, ui_url=None, embedded=True)


_throwaway: Lease | None = None
_starting_throwaway = threading.Lock()


def _start_throwaway(binary: Path) -> Lease:
    global _throwaway
    with _starting_throwaway:
        if _throwaway is None:
            _throwaway = Lease(binary, Path(tempfile.mkdtemp(prefix="surefoot-")), throwaway=True)
        return _throwaway
