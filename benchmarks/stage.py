"""What a workload runs on: a server, the endpoint, and contenders in capped processes."""

from __future__ import annotations

import asyncio
import json
import os
import sys
import tempfile
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from temporalio.client import Client as TemporalClient
from temporalio.converter import DataConverter

from benchmarks import script
from benchmarks.meter import MeteredServer
from surefoot import Client
from surefoot.connection.embedded import TUNING, find_binary
from surefoot.storage.blobs import Folder
from surefoot.storage.store import PayloadStore, add_store

MEMORY_CAP = 4 * 2**30
SECONDS_CAP = 120

_ROOT = Path(__file__).parents[1]
# A developer's own settings could send runs, keys or traces somewhere real.
_FOREIGN = ("OPENAI_", "TEMPORAL_", "SUREFOOT_", "OTEL_", "LOGFIRE_", "LANGCHAIN_", "LANGSMITH_")
_QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "NO_PROXY": "*",
    "no_proxy": "*",
}


class Failed(Exception):
    """A contender went over a cap, died, or gave a wrong result."""


def check(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return float(times.user + times.system)


@dataclass(frozen=True)
class Sample:
    ids: list[str]
    seconds: float
    cpu: float
    """Seconds of the contender's process, which is both client and worker."""
    heard: int
    """How many replies reached a watcher as live text."""
    server_cpu: float = 0


class Child:
    """A process that answers in lines of JSON, and is killed if it outgrows the memory cap."""

    def __init__(self, name: str, process: asyncio.subprocess.Process) -> None:
        self.name = name
        self._process = process
        self._usage = psutil.Process(process.pid)
        self._fate = "died"
        self._guard = asyncio.create_task(self._keep_under_cap())

    @property
    def memory(self) -> int:
        return int(self._usage.memory_info().rss)

    @property
    def cpu(self) -> float:
        return cpu_seconds(self._usage)

    async def read(self) -> Any:
        assert self._process.stdout
        try:
            line = await asyncio.wait_for(self._process.stdout.readline(), SECONDS_CAP)
        except TimeoutError:
            await self.kill()
            raise Failed(f"{self.name} took over {SECONDS_CAP} s") from None
        check(line, f"{self.name} {self._fate}")
        return json.loads(line)

    async def loop(
        self, *, turns: int, calls: int = 1, runs: int = 1, reply_seconds: float = 0
    ) -> Sample:
        """Time runs that begin together, from their start to the last result."""
        assert self._process.stdin
        ids = [uuid.uuid4().hex for _ in range(runs)]
        task = script.task("loop", turns=turns, calls=calls, reply_seconds=reply_seconds)
        batch = {"ids": ids, "task": task}
        self._process.stdin.write(f"{json.dumps(batch)}\n".encode())
        done = await self.read()
        wrong = [each for each in done["outputs"] if each != script.right_answer(turns, calls)]
        check(not wrong, f"{self.name} gave a wrong answer in {len(wrong)} of {runs}: {wrong[:1]}")
        return Sample(ids, done["seconds"], done["cpu"], done["heard"])

    async def kill(self) -> None:
        self._guard.cancel()
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()

    async def _keep_under_cap(self) -> None:
        with suppress(psutil.Error):
            while self.memory < MEMORY_CAP:
                await asyncio.sleep(0.5)
            self._fate = f"used over {MEMORY_CAP >> 30} GB"
            self._process.kill()


def environment(folder: Path) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN)}
    # Without bytecode no start would be warm.
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    ours = {
        "PYTHONPATH": str(_ROOT),
        "SUREFOOT_HOME": str(folder / "home"),
        "TEMPORAL_CONFIG_FILE": str(folder / "no-temporal.toml"),
    }
    return kept | _QUIET | ours


class Stage:
    def __init__(
        self, folder: Path, server: MeteredServer, temporal: TemporalClient, exits: AsyncExitStack
    ) -> None:
        self.server = psutil.Process(server.pid)
        self.meter = server.meter
        self.temporal = temporal
        self.env = environment(folder)
        self._folder = folder
        self._exits = exits

    async def contender(self, name: str) -> Child:
        child = await self.spawn(name, "benchmarks.contenders", name)
        await child.read()
        return child

    def client(self, contender: Child) -> Client:
        """A client in this process, for a Surefoot worker in another."""
        return Client(self.temporal, contender.name)

    async def spawn(self, name: str, module: str, *args: str) -> Child:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", module, *args),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            cwd=self._folder,
            env=self.env | {"SUREFOOT_TASK_QUEUE": name},
        )
        child = Child(name, process)
        self._exits.push_async_callback(child.kill)
        return child


@asynccontextmanager
async def stage(tuning: Mapping[str, object] = TUNING) -> AsyncIterator[Stage]:
    """A new server, set up as the embedded one is: on disk, and synced at every commit."""
    async with AsyncExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="benchmark-")))
        server = MeteredServer(await find_binary(), database=folder / "temporal.db", tuning=tuning)
        exits.enter_context(server)
        temporal = await TemporalClient.connect(server.address, data_converter=_converter(folder))
        made = Stage(folder, server, temporal, exits)
        endpoint = await made.spawn("the endpoint", "benchmarks.endpoint")
        made.env |= {
            "TEMPORAL_ADDRESS": server.address,
            "OPENAI_BASE_URL": await endpoint.read(),
            "OPENAI_API_KEY": "unused",
        }
        yield made


def _converter(folder: Path) -> DataConverter:
    store = PayloadStore(Folder(folder / "home" / "payloads"))
    return DataConverter(external_storage=add_store(None, store))
