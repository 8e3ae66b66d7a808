"""The process that keeps one home's server running for exactly as long as someone holds it.

Run it with `python -m` and the arguments `BINARY HOME persistent|throwaway`. If the server
does not start, it prints why and exits with status 1.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import time
from pathlib import Path
from typing import BinaryIO

from surefoot.connection.embedded.folder import ServerFolder
from surefoot.connection.embedded.locks import lock, try_lock
from surefoot.connection.embedded.server import TUNING, DevServer, Endpoint
from surefoot.errors import Unavailable

# Each test has a task queue of its own, and the server's work to open one goes by its partitions.
_FOR_TESTS = {
    **TUNING,
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
}
_USUAL_PORTS = Endpoint(7233, 8233)
_POLL_SECONDS = 0.05


def keep(binary: Path, folder: ServerFolder, *, throwaway: bool) -> None:
    try:
        keeping = lock(folder.supervisor_lock, seconds=1)
    except TimeoutError:
        return
    folder.log.unlink(missing_ok=True)
    if throwaway:
        server = DevServer(binary, prefer=folder.last_endpoint(), log=folder.log, tuning=_FOR_TESTS)
    else:
        prefer = folder.last_endpoint() or _USUAL_PORTS
        server = DevServer(binary, database=folder.database, ui=True, prefer=prefer, log=folder.log)
    with keeping, server:
        folder.publish(server.endpoint, pid=server.pid, supervisor_pid=os.getpid())
        with lock(folder.ready_lock, seconds=10):
            no_leases = _serve_while_held(server, folder)
    if no_leases:
        no_leases.close()


def _serve_while_held(server: DevServer, folder: ServerFolder) -> BinaryIO | None:
    """Return the lock that keeps new leases out, or `None` if the home was deleted."""
    with contextlib.suppress(FileNotFoundError):
        while (no_leases := try_lock(folder.leases_lock)) is None:
            if server.pid is None:
                server.start()
                folder.publish(server.endpoint, pid=server.pid, supervisor_pid=os.getpid())
            time.sleep(_POLL_SECONDS)
        return no_leases
    return None


def main(binary: str, home: str, kind: str) -> None:
    throwaway = kind == "throwaway"
    try:
        keep(Path(binary), ServerFolder(Path(home)), throwaway=throwaway)
    except Unavailable as error:
        sys.exit(str(error))
    if throwaway:
        shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
