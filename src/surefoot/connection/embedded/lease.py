"""A process's claim on a home's server."""

from __future__ import annotations

import atexit
import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from surefoot import settings
from surefoot.connection.embedded.binary import installed_binary
from surefoot.connection.embedded.folder import ServerFolder
from surefoot.connection.embedded.locks import is_locked, is_shared, lock
from surefoot.connection.embedded.server import DETACHED, START_SECONDS, Endpoint
from surefoot.errors import SurefootError, Unavailable

_WAIT_SECONDS = START_SECONDS + 10
_STOP_SECONDS = 2


class Lease:
    """Keeps a home's server running until `release()`, or until this process ends in any way.

    Taking one blocks until the server serves. A `throwaway` server has no database and no UI, and
    its home is deleted after it.
    """

    def __init__(self, binary: Path, home: Path, *, throwaway: bool = False) -> None:
        self.home = home
        self._binary = binary
        self._throwaway = throwaway
        self._folder = ServerFolder(settings.make_home(home))
        self._taken_by = os.getpid()
        self._released = threading.Event()
        try:
            self._folder.path.mkdir(exist_ok=True)
            self._lock = lock(self._folder.leases_lock, shared=True, seconds=_WAIT_SECONDS)
            try:
                self.endpoint = self._ensure_server()
            except BaseException:
                self._lock.close()
                raise
        except OSError as error:
            raise Unavailable(
                f"Cannot start the embedded Temporal server: {error}. "
                "Set SUREFOOT_HOME to another folder, or TEMPORAL_ADDRESS to a running Temporal."
            ) from error
        atexit.register(self.release)
        threading.Thread(target=self._watch, name="surefoot-hold", daemon=True).start()

    def release(self) -> None:
        """Let go. The last hold waits for the server to stop, so that the home can be deleted."""
        if self._released.is_set():
            return
        self._released.set()
        atexit.unregister(self.release)
        self._lock.close()
        deadline = time.monotonic() + _STOP_SECONDS
        with contextlib.suppress(OSError):
            while self._is_stopping() and time.monotonic() < deadline:
                time.sleep(0.01)

    def _is_stopping(self) -> bool:
        if self._throwaway:
            # Touching a lock would put a file back in the folder that the supervisor is deleting.
            return self._taken_by == os.getpid() and self.home.exists()
        return is_locked(self._folder.supervisor_lock) and not is_shared(self._folder.leases_lock)

    def _ensure_server(self) -> Endpoint:
        folder = self._folder
        deadline = time.monotonic() + _WAIT_SECONDS
        with lock(folder.start_lock, seconds=_WAIT_SECONDS):
            while not (is_locked(folder.ready_lock) and (endpoint := folder.last_endpoint())):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"it was not ready in {_WAIT_SECONDS} s; see {folder.log}")
                if not is_locked(folder.supervisor_lock):
                    self._start_supervisor(deadline)
                time.sleep(0.01)
        return endpoint

    def _start_supervisor(self, deadline: float) -> None:
        kind = "throwaway" if self._throwaway else "persistent"
        module = "surefoot.connection.embedded.supervisor"
        with tempfile.TemporaryFile() as said:
            supervisor = subprocess.Popen(
                [sys.executable, "-P", "-m", module, self._binary, self.home, kind],
                stdin=subprocess.DEVNULL,
                stdout=said,
                stderr=said,
                **DETACHED,
            )
            threading.Thread(target=supervisor.wait, name="surefoot-reaper", daemon=True).start()
            while supervisor.returncode is None and time.monotonic() < deadline:
                if is_locked(self._folder.ready_lock):
                    return
                time.sleep(0.01)
            if supervisor.returncode:
                said.seek(0)
                reason = said.read().decode(errors="replace").strip()
                raise Unavailable(reason or "The embedded Temporal server was killed as it began.")

    def _watch(self) -> None:
        """The supervisor restarts a server that died; this restarts a supervisor that did."""
        while not self._released.wait(1):
            with contextlib.suppress(OSError, Unavailable):
                if not is_locked(self._folder.supervisor_lock):
                    self._ensure_server()


def prestart() -> None:
    """Begin starting the embedded server, if it is the one to be used, and return at once.

    Call it before the slow imports of a command that will connect. The server then runs at least
    until this process ends. Errors are left for the connection to raise.
    """

    def hold() -> None:
        with contextlib.suppress(SurefootError):
            if binary := installed_binary():
                Lease(binary, settings.home())

    if not _may_be_configured():
        threading.Thread(target=hold, name="surefoot-prestart", daemon=True).start()


def _may_be_configured() -> bool:
    """Whether Temporal's client configuration could name an address. Only its SDK can be sure."""
    if any(os.environ.get(f"TEMPORAL_{name}") for name in ("ADDRESS", "PROFILE", "CONFIG_FILE")):
        return True
    import platformdirs

    folder = platformdirs.user_config_path("temporalio", appauthor=False, roaming=True)
    return (folder / "temporal.toml").exists()
