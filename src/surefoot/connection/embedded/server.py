"""One Temporal dev server process, tuned for agents."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from surefoot.connection.embedded import api
from surefoot.connection.embedded.api import HOST
from surefoot.errors import Unavailable

START_SECONDS = 60
_ATTEMPTS = 3

# As in `surefoot.records.wire`, whose imports would slow the supervisor's start.
WAITING_ATTRIBUTE = "SurefootWaiting"

# docs/temporal.md gives what each of these is worth.
TUNING: Mapping[str, object] = {
    "system.enableActivityEagerExecution": True,
    "history.transferProcessorMaxPollRPS": 1000,
    "history.timerProcessorMaxPollRPS": 1000,
    "history.visibilityProcessorMaxPollRPS": 1000,
    "history.timerProcessorMaxTimeShift": "20ms",
    "history.workflowIdReuseMinimalInterval": "0s",
}
_ALWAYS: Mapping[str, object] = {
    "frontend.enableServerVersionCheck": False,
    # Limits that protect a shared cluster, and would only throttle a test suite or a console.
    "frontend.namespaceRPS.visibility": 10_000,
    "frontend.namespaceCount": 10_000,
}

# Out of the terminal's reach: Ctrl-C must not stop the server under a worker that is draining.
if sys.platform == "win32":
    DETACHED: dict[str, Any] = {
        "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    }
else:
    DETACHED: dict[str, Any] = {"start_new_session": True}


class Endpoint(NamedTuple):
    """Where a dev server listens."""

    port: int
    ui_port: int | None = None

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def ui_url(self) -> str | None:
        return f"http://{HOST}:{self.ui_port}" if self.ui_port else None


class DevServer:
    """A dev server on loopback that ends with this process. Its methods block.

    With a `database` it keeps its state, so `kill()` and then `start()` is a crash and a restart.
    It listens on the `prefer`red ports if they are free, and on the same ports after a restart.
    """

    def __init__(
        self,
        binary: Path,
        *,
        database: Path | None = None,
        ui: bool = False,
        prefer: Endpoint | None = None,
        tuning: Mapping[str, object] = TUNING,
        log: Path | None = None,
    ) -> None:
        self.endpoint = prefer or Endpoint(0)
        self._binary = binary
        self._database = database
        self._ui = ui
        self._tuning = tuning
        self._log = log
        self._api_port = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def address(self) -> str:
        return self.endpoint.address

    @property
    def pid(self) -> int | None:
        """The server's process id, or `None` if it is not running."""
        return self._process.pid if self._process and self._process.poll() is None else None

    def start(self) -> None:
        """Start the server and wait until it serves. Raises `Unavailable` if it does not."""
        self.kill()
        try:
            if self._database:
                self._ensure_database(self._database)
            self._launch()
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        """Stop the server as `kill -9` does. All that it acknowledged is in the database."""
        for process in self._watchdog, self._process:
            if process:
                process.kill()
                process.communicate()
        self._watchdog = self._process = None

    def _ensure_database(self, database: Path) -> None:
        # Temporal takes any file that exists for a whole database, even one that it half made.
        unfinished = Path(f"{database}-unfinished")
        if database.exists() and not unfinished.exists():
            return
        unfinished.touch()
        for suffix in "", "-journal", "-wal", "-shm":
            Path(f"{database}{suffix}").unlink(missing_ok=True)
        self._launch()
        if not api.lengthen_retention(self._api_port):
            raise self._did_not_start("it refused a longer retention")
        # It caches the old retention for seconds, and a restart is quicker.
        self.kill()
        unfinished.unlink()

    def _launch(self) -> None:
        # Another program may take a port, ours or one that the server picks for itself, between
        # the check and its use.
        for _ in range(_ATTEMPTS):
            self.kill()
            port, ui_port = self.endpoint
            port, ui_port, self._api_port = _free_ports(port, ui_port or 0, 0)
            self.endpoint = Endpoint(port, ui_port if self._ui else None)
            with self._log.open("a+b") if self._log else tempfile.TemporaryFile("a+b") as log:
                begin = log.tell()
                self._spawn(log)
                if self._comes_up():
                    return
                log.seek(begin)
                said = log.read().decode(errors="replace")
        raise self._did_not_start(_complaint(said))

    def _spawn(self, log: IO[bytes]) -> None:
        try:
            self._process = subprocess.Popen(
                self._command(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=_environment(),
                **DETACHED,
            )
        except OSError as error:
            raise self._did_not_start(str(error)) from error
        self._watchdog = _end_with_this_process(self._process.pid)

    def _comes_up(self) -> bool:
        """Whether it serves before it exits.

        The server announces itself a second after it is able to serve, and whatever answers on
        the usual port could be another server. So this asks on a port that only ours was given.
        """
        begin = time.monotonic()
        while self.pid is not None:
            waited = time.monotonic() - begin
            # A question that comes too early sits out the server's own back-off: ask anew.
            if api.is_serving(self._api_port, seconds=0.05 + waited / 4):
                return True
            if waited > START_SECONDS:
                raise self._did_not_start(f"it was not serving after {START_SECONDS} s")
            time.sleep(0.01)
        return False

    def _command(self) -> list[str]:
        command = [str(self._binary), "server", "start-dev", "--ip", HOST]
        command += ["--port", str(self.endpoint.port), "--http-port", str(self._api_port)]
        command += ["--ui-port", str(self.endpoint.ui_port)] if self._ui else ["--headless"]
        command += ["--search-attribute", f"{WAITING_ATTRIBUTE}=Bool"]
        if self._database:
            command += ["--db-filename", str(self._database)]
            # One sync for each commit, not several. With none, a power cut could make Temporal
            # forget that a write began.
            command += ["--sqlite-pragma", "journal_mode=wal", "--sqlite-pragma", "synchronous=2"]
        for key, value in {**_ALWAYS, **self._tuning}.items():
            command += ["--dynamic-config-value", f"{key}={json.dumps(value)}"]
        return command

    def _did_not_start(self, reason: str) -> Unavailable:
        return Unavailable(
            f"Temporal's dev server ({self._binary}) did not start: {reason}. "
            + (f"Its log is {self._log}. " if self._log else "")
            + "SUREFOOT_TEMPORAL_BIN names another program, SUREFOOT_HOME another database, "
            "and TEMPORAL_ADDRESS a Temporal that is already running."
        )


def _free_ports(*preferred: int) -> list[int]:
    """A different free port for each one preferred: that one if possible. Zero prefers none."""
    with contextlib.ExitStack() as probes:
        return [probes.enter_context(_listen(port)).getsockname()[1] for port in preferred]


def _listen(port: int) -> socket.socket:
    try:
        # On macOS, binding succeeds beside a server that listens on every address.
        if sys.platform == "darwin":
            socket.create_server(("", port)).close()
        return socket.create_server((HOST, port))
    except OSError:
        return socket.create_server((HOST, 0))


def _complaint(log: str) -> str:
    lines = log.strip().splitlines() or ["it exited and printed nothing"]
    errors = [line for line in lines if line.startswith(("Error", "panic"))]
    return (errors or lines)[-1][:500]


def _environment() -> dict[str, str]:
    """This process's environment, less what is meant for it and would configure the server."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("TEMPORAL_", "OTEL_"))}


def _end_with_this_process(pid: int) -> subprocess.Popen[bytes] | None:
    """Start a shell that kills `pid` when its input closes, as it does even on our `kill -9`."""
    if sys.platform == "win32":
        return None
    return subprocess.Popen(
        ["/bin/sh", "-c", 'read _; kill -9 "$0"', str(pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        **DETACHED,
    )
