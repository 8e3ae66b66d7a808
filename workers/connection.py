"""Which Temporal to use, and the connection to it."""

from __future__ import annotations

import asyncio
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from temporalio.client import Client, Interceptor
from temporalio.converter import DataConverter
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime

from surefoot.workers import settings
from surefoot.workers.embedded import Hold, find_binary


@dataclass
class Connection:
    temporal: Client
    ui_url: str | None
    embedded: bool
    _hold: Hold | None = field(default=None, repr=False)

    async def close(self) -> None:
        """Let go of the embedded server. Ending the process does the same."""
        if self._hold:
            self._hold.release()


def with_storage(converter: DataConverter = DataConverter.default) -> DataConverter:
    return converter


async def open_connection(
    *,
    data_converter: DataConverter | None = None,
    interceptors: Sequence[Interceptor] = (),
    runtime: Runtime | None = None,
) -> Connection:
    """Connect to the Temporal that its own client configuration names, else to the embedded one."""
    converter = with_storage(data_converter or DataConverter.default)
    config = ClientConfig.load_client_connect_config()
    hold = None
    if "target_host" not in config:
        hold = await asyncio.to_thread(Hold, await find_binary(), settings.home())
        config = {"target_host": hold.endpoint.address}
    config.update({"data_converter": converter, "interceptors": interceptors, "runtime": runtime})
    client = await Client.connect(**config)
    return Connection(client, hold and hold.endpoint.ui_url, hold is not None, hold)


async def open_throwaway() -> Connection:
    """Connect to this process's in-memory server, whatever the environment names."""
    hold = await asyncio.to_thread(_throwaway_hold, await find_binary())
    return Connection(await Client.connect(hold.endpoint.address), ui_url=None, embedded=True)


_throwaway: Hold | None = None
_throwaway_lock = threading.Lock()


def _throwaway_hold(binary: Path) -> Hold:
    global _throwaway
    with _throwaway_lock:
        if _throwaway is None:
            _throwaway = Hold(binary, Path(tempfile.mkdtemp(prefix="surefoot-")), throwaway=True)
        return _throwaway
