"""`surefoot chat`: a series of runs, each following the last."""

from __future__ import annotations

import asyncio
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from prompt_toolkit.history import InMemoryHistory

from surefoot.cli import INTERRUPTED, watcher
from surefoot.cli.interrupts import first_of, interrupts
from surefoot.cli.keyboard import has_keyboard, read_line
from surefoot.cli.local_worker import check_start, worker_client
from surefoot.cli.options import Decider
from surefoot.cli.render.progress import Progress
from surefoot.cli.render.run import show_ending, show_output
from surefoot.cli.render.terminal import Screen, command
from surefoot.client.client import Client
from surefoot.definitions.agent import Agent
from surefoot.errors import UsageError
from surefoot.records.limits import Limits
from surefoot.workers.loader import Loaded


class ChatSession:
    def __init__(
        self,
        loaded: Loaded,
        follows: str | None,
        caller: dict[str, Any] | None,
        limits: Limits | None,
        decider: Decider,
    ) -> None:
        self._loaded = loaded
        self._agent = loaded.target()
        if not isinstance(self._agent, Agent):
            raise UsageError(f"{self._agent.name} is a flow. Use `surefoot run`, or name an agent.")
        self._latest = follows
        self._caller = caller
        self._limits = limits
        self._decider = decider
        self._screen = Screen(stderr=True)
        self._progress = Progress(self._screen, turns=False)
        self._typed = InMemoryHistory()

    async def run(self) -> int:
        """Talk until the person leaves. From a pipe, the exit status is that of the last run."""
        status, name = 0, self._agent.name
        self._progress.capture_logs()
        with interrupts() as interrupted:
            async with worker_client(self._loaded.app) as client:
                await check_start(client, self._agent, "Hello", self._limits)
                if self._latest:
                    await client.check_ended(self._latest)
                if has_keyboard():
                    self._screen.say((f"Talking with {name}. Ctrl-D leaves.", "dim"))
                with suppress(EOFError):
                    while message := await first_of(self._read_message(), interrupted.wait()):
                        status = await self._reply(client, message, interrupted)
        if self._latest:
            again = command("chat", f"{self._loaded.where}:{name}", "--follows", self._latest)
            self._screen.say((f"To go on later: {again}", "dim"))
        return INTERRUPTED if interrupted.is_set() else 0 if has_keyboard() else status

    async def _read_message(self) -> str:
        while True:
            if has_keyboard():
                self._screen.line()
            line = await (read_line("> ", history=self._typed) if has_keyboard() else _piped_line())
            if message := line.strip():
                return message

    async def _reply(self, client: Client, message: str, interrupted: asyncio.Event) -> int:
        run = await client.start(
            self._agent, message, caller=self._caller, limits=self._limits, follows=self._latest
        )
        self._latest = run.id

        async def cancel_if_interrupted() -> None:
            await interrupted.wait()
            await run.cancel()
            await asyncio.Future()

        run_watcher = watcher.RunWatcher(run, self._progress, decider=self._decider)
        trajectory = await first_of(run_watcher.watch(), cancel_if_interrupted())
        assert trajectory
        if has_keyboard():
            interrupted.clear()
        if trajectory.state == "cancelled" and not trajectory.writes:
            self._screen.say(("Cancelled.", "dim"))
        elif trajectory.state != "completed":
            show_ending(self._screen, trajectory)
        else:
            show_output(Screen(), trajectory)
        return watcher.exit_status(trajectory)


async def _piped_line() -> str:
    """Read in a thread that cannot keep the process from ending."""
    line = Future[bytes]()
    line.set_running_or_notify_cancel()
    # Python aborts at exit if a thread is waiting in a buffered reader.
    source = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    threading.Thread(target=lambda: line.set_result(source.readline()), daemon=True).start()
    if not (data := await asyncio.wrap_future(line)):
        raise EOFError
    return data.decode("utf-8-sig", errors="replace")
