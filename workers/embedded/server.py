"""One Temporal dev server process, tuned for agents."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from surefoot.errors import Unavailable

HOST = "127.0.0.1"
START_SECONDS = 60

# docs/temporal.md gives what each of these is worth.
TUNING: Mapping[str, object] = {
    "system.enableActivityEagerExecution": True,
    "history.transferProcessorMaxPollRPS": 1000,
    "history.timerProcessorMaxPollRPS": 1000,
    "history.visibilityProcessorMaxPollRPS": 1000,
    "frontend.enableServerVersionCheck": False,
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
        while True:
            self.endpoint = self._free_endpoint()
            try:
                return self._launch()
            except BaseException as error:
                self.kill()
                # Another program may have taken a port between the check and the launch.
                if not isinstance(error, Unavailable) or self._free_endpoint() == self.endpoint:
                    raise

    def kill(self) -> None:
        """Stop the server as `kill -9` does. All that it acknowledged is in the database."""
        for process in self._watchdog, self._process:
            if process:
                process.kill()
                process.communicate()
        self._watchdog = self._process = None

    def _free_endpoint(self) -> Endpoint:
        port, ui_port = self.endpoint
        return Endpoint(_free_port(port), _free_port(ui_port or 0) if self._ui else None)

    def _launch(self) -> None:
        with self._log.open("a+b") if self._log else tempfile.TemporaryFile("a+b") as log:
            begin = log.tell()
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
            deadline = time.monotonic() + START_SECONDS
            while True:
                running = self.pid is not None
                log.seek(begin)
                said = log.read().decode(errors="replace")
                # Its own word, not an open port, which could be some other server's.
                if running and "Metrics:" in said:
                    return
                if not running or time.monotonic() > deadline:
                    lines = said.strip().splitlines() or ["it printed nothing"]
                    raise self._did_not_start(lines[-1][:500])
                time.sleep(0.01)

    def _command(self) -> list[str]:
        command = [str(self._binary), "server", "start-dev", "--ip", HOST]
        command += ["--port", str(self.endpoint.port), "--search-attribute", "SurefootWaiting=Bool"]
        command += ["--ui-port", str(self.endpoint.ui_port)] if self._ui else ["--headless"]
        if self._database:
            command += ["--db-filename", str(self._database)]
        for key, value in self._tuning.items():
            command += ["--dynamic-config-value", f"{key}={json.dumps(value)}"]
        return command

    def _did_not_start(self, reason: str) -> Unavailable:
        return Unavailable(
            f"Temporal's dev server ({self._binary}) did not start: {reason}. "
            + (f"Its log is {self._log}. " if self._log else "")
            + "SUREFOOT_TEMPORAL_BIN names another program, SUREFOOT_HOME another database, "
            "and TEMPORAL_ADDRESS a Temporal that is already running."
        )


def _free_port(preferred: int) -> int:
    with socket.socket() as probe:
        try:
            # Connections of a server that just ended linger, and do not keep the next one out.
            if sys.platform != "win32":
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((HOST, preferred))
        except OSError:
            probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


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
