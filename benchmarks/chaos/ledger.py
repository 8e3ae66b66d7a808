"""What really happened, in a file that Temporal knows nothing of."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    what: str
    order: int
    key: str
    at: float


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path = path

    def add(self, what: str, order: int, key: str = "") -> None:
        with self._path.open("a") as file:
            file.write(json.dumps(Entry(what, order, key, time.time())) + "\n")

    def find(self, what: str, order: int | None = None) -> list[Entry]:
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        entries = (Entry(*json.loads(line)) for line in lines if line.startswith(f'["{what}"'))
        return [entry for entry in entries if order in (None, entry.order)]
