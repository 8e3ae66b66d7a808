"""What really happened, in a file that Temporal knows nothing of."""

from __future__ import annotations

import hashlib
import json
import time
from pathlib import Path
from typing import Any, NamedTuple


class Entry(NamedTuple):
    what: str
    order: int
    key: str
    at: float
    run: str
    details: Any


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path = path

    def add(self, what: str, order: int, key: str = "", run: str = "", details: Any = None) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps(Entry(what, order, key, time.time(), run, details)) + "\n")

    def find(self, what: str, order: int | None = None) -> list[Entry]:
        lines = self._path.read_text().splitlines(keepends=True) if self._path.exists() else []
        start = f'["{what}", ' if order is None else f'["{what}", {order}, '
        whole = (line for line in lines if line.startswith(start) and line.endswith("\n"))
        return [Entry(*json.loads(line)) for line in whole]


def payment(args: dict[str, Any]) -> dict[str, Any]:
    """A payment's arguments as the ledger keeps them. Only `tags` is a set."""
    memo = hashlib.sha256(args["memo"].encode()).hexdigest()[:12]
    return args | {"tags": sorted(args["tags"]), "memo": memo}
