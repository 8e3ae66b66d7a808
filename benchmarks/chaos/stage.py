"""What the chaos happens to: a persistent server, worker processes, and a model that breaks."""

from __future__ import annotations

import asyncio
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

from temporalio.client import Client as TemporalClient

from benchmarks.chaos.ledger import Ledger
from surefoot import Client, Message
from surefoot.connection.embedded import DevServer, find_binary
from surefoot.temporal import client_for
from surefoot.testing import HttpReply, ScriptedEndpoint, Streamed, call
from surefoot.testing.replies import Reply

_ROOT = Path(__file__).parents[2]
_WORKERS = 2
FROZEN_SECONDS = 17


@dataclass
class Clerk:
    """The model. It records the order, pays it, and pays again if told that nothing happened."""

    chance: random.Random
    breakage: float
    broken: int = 0
    down: bool = False
    asked_at: list[float] = field(default_factory=list)

    def __call__(self, messages: list[Message]) -> Reply:
        self.asked_at.append(time.time())
        if self.down:
            return HttpReply(status=503, headers={"Retry-After": "0"})
        task = max(index for index, each in enumerate(messages) if each.role == "user")
        order, cents, long_memo = map(int, messages[task].content.split()[-3:])
        results = (m.content for m in reversed(messages[task:]) if m.role == "tool")
        last = next(results, "").rpartition("\n")[2]
        pay = call(
            "wire" if order % 2 else "charge",
            order=order,
            cents=cents,
            accounts=["savings", "current"],
            tags=["b2b", "sepa", "eu"],
            memo="Thanks. " * (17_000 if long_memo else 1),
        )
        reply: Reply = [call("record", order=order), pay] if not last else pay
        if last == "paid" or last.startswith("Rejected"):
            reply = {"value": last == "paid"}
        if self.chance.random() >= self.breakage:
            return reply
        self.broken += 1
        return self.chance.choice(
            [
                HttpReply(status=503),
                HttpReply(status=429, headers={"Retry-After": "1"}),
                HttpReply(body={"error": {"message": "overloaded", "code": 502}}),
                HttpReply(body='{"choices": [{"mess', broken=True),
                Streamed("I will now go on to", break_after=2),
            ]
        )


@dataclass
class Stage:
    client: Client
    server: DevServer
    ledger: Ledger
    env: dict[str, str]
    log: Path
    workers: set[asyncio.subprocess.Process] = field(default_factory=set)
    """Those that serve."""
    deaths: int = 0
    deploys: int = 0
    restarts: int = 0
    seen_failing: set[str] = field(default_factory=set)
    _started: int = 0
    _deploying: asyncio.Lock = field(default_factory=asyncio.Lock)
    _outages: int = 0

    async def keep_a_worker(self) -> None:
        """Start a worker, and another whenever it dies."""
        while True:
            self._started += 1
            own = {
                "PYTHONHASHSEED": str(self._started),
                "CHAOS_DEPLOY": str(deploy := self.deploys),
            }
            with self.log.open("ab") as log:
                worker = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-m", "benchmarks.chaos.shop"),
                    cwd=_ROOT,
                    env=self.env | own,
                    stdout=subprocess.PIPE,
                    stderr=log,
                )
            try:
                if worker.stdout and await worker.stdout.readline():
                    self.workers.add(worker)
                    if deploy < self.deploys:
                        self._drain(worker)
                # Temporal's core logs to the standard output, and stops dead if that pipe fills.
                await worker.communicate()
                self.deaths += worker.returncode == -signal.SIGKILL
            finally:
                self.workers.discard(worker)
                if worker.returncode is None:
                    worker.kill()
                    await worker.wait()

    async def serving(self, count: int) -> None:
        while len(self.workers) < count:
            await asyncio.sleep(0.1)

    async def deploy(self) -> None:
        """Replace the workers one by one with the next version, so that for a while both serve."""
        async with self._deploying:
            self.deploys += 1
            for worker in list(self.workers):
                self._drain(worker)
                await worker.wait()
                await self.serving(_WORKERS)

    async def restart_a_worker(self) -> None:
        self._drain(worker := next(iter(self.workers)))
        await worker.wait()
        self.restarts += 1

    async def is_failing(self, id: str) -> bool:
        """Whether a run's workflow task fails again and again.

        Temporal stores only the first attempt at a task. If that one timed out, as when its worker
        was stopping, the history shows no failure.
        """
        described = await self.client.temporal.get_workflow_handle(id).describe()
        return described.raw_description.pending_workflow_task.attempt > 2

    async def thaw(self, pid: int) -> None:
        """Later than Temporal gives the worker up, and sooner than its calls time out."""
        await asyncio.sleep(FROZEN_SECONDS)
        for worker in self.workers:
            if worker.pid == pid:
                with suppress(ProcessLookupError):
                    worker.send_signal(signal.SIGCONT)

    async def break_store(self, seconds: float) -> None:
        flag = Path(self.env["CHAOS_STORE_IS_DOWN"])
        flag.touch()
        self._outages += 1
        await asyncio.sleep(seconds)
        self._outages -= 1
        if not self._outages:
            flag.unlink()

    def _drain(self, worker: asyncio.subprocess.Process) -> None:
        with suppress(ProcessLookupError):
            worker.terminate()


@asynccontextmanager
async def stage(clerk: Clerk, settings: Mapping[str, str]) -> AsyncIterator[Stage]:
    binary = await find_binary()
    with (
        tempfile.TemporaryDirectory(prefix="chaos-") as name,
        DevServer(binary, database=(folder := Path(name)) / "temporal.db") as server,
        ScriptedEndpoint(clerk) as endpoint,
    ):
        ours = ("TEMPORAL_", "SUREFOOT_", "OPENAI_", "OTEL_")
        env = {key: value for key, value in os.environ.items() if not key.startswith(ours)} | {
            "TEMPORAL_ADDRESS": server.address,
            "TEMPORAL_CONFIG_FILE": str(folder / "none.toml"),
            "SUREFOOT_HOME": name,
            "OPENAI_BASE_URL": endpoint.url,
            "CHAOS_LEDGER": str(folder / "ledger"),
            "CHAOS_STORE_IS_DOWN": str(folder / "store-is-down"),
            "CHAOS_BANK_IS_DOWN": str(folder / "bank-is-down"),
            **settings,
        }
        with mock.patch.dict(os.environ, env, clear=True):
            client = client_for(await TemporalClient.connect(server.address), "surefoot")
        ready = Stage(client, server, Ledger(folder / "ledger"), env, folder / "workers.log")
        keepers = [asyncio.create_task(ready.keep_a_worker()) for _ in range(_WORKERS)]
        try:
            await asyncio.wait_for(ready.serving(_WORKERS), 90)
            yield ready
        finally:
            for keeper in keepers:
                keeper.cancel()
            await asyncio.gather(*keepers, return_exceptions=True)
