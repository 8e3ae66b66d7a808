"""The turn gate: a hard cap on an agent's model calls."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class TurnGate:
    limit: int | None
    """`None` for a flow, whose calls are code."""
    taken: int = 0

    def take(self) -> bool:
        """Count a turn, unless there is none left."""
        if self.limit is not None and self.taken >= self.limit:
            return False
        self.taken += 1
        return True
