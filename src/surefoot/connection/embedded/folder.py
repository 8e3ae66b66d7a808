"""The files through which a supervisor and the processes that use its server find each other."""

from __future__ import annotations

import json
from pathlib import Path

from surefoot.connection.embedded.server import Endpoint


class ServerFolder:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.path = home / "temporal"
        self.database = self.path / "temporal.db"
        self.log = self.path / "server.log"
        # Shared by every lease. The supervisor that gets it exclusively knows that none is left,
        # and keeps newcomers waiting until the server has stopped.
        self.leases_lock = self.path / "holds.lock"
        # The supervisor's for as long as it lives.
        self.supervisor_lock = self.path / "keeper.lock"
        # The supervisor's from when the server first serves, so `server.json` is then current.
        self.ready_lock = self.path / "ready.lock"
        # Held while starting a supervisor.
        self.start_lock = self.path / "start.lock"
        self._state = self.path / "server.json"

    def last_endpoint(self) -> Endpoint | None:
        try:
            state = json.loads(self._state.read_text())
            return Endpoint(state["port"], state["ui_port"])
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def publish(self, endpoint: Endpoint, *, pid: int | None, supervisor_pid: int) -> None:
        draft = self._state.with_suffix(".tmp")
        draft.write_text(
            json.dumps({**endpoint._asdict(), "pid": pid, "keeper_pid": supervisor_pid})
        )
        draft.replace(self._state)
