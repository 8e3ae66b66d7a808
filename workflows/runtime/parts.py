"""What a run's state is made of. Each part says what it takes along through continue-as-new."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from surefoot.records.wire import RunSetup, Start


class Part(ABC):
    @abstractmethod
    def restore(self, start: Start, setup: RunSetup) -> None:
        """Begin an execution. If the run has continued as new, `start.carry` is its snapshot."""

    @abstractmethod
    def snapshot(self) -> dict[str, Any]:
        """The fields of `Snapshot`, or of the `RunSetup` in it, that this part owns."""


class Transient(Part):
    """A part that begins empty in each execution."""

    def restore(self, start: Start, setup: RunSetup) -> None:
        pass

    def snapshot(self) -> dict[str, Any]:
        return {}
