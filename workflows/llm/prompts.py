"""The prompts that a run's history holds, so that a turn sends only what is new."""

from __future__ import annotations

from surefoot.records.deltas import DeltaWriter
from surefoot.workflows.runtime.parts import Transient


class Prompts(DeltaWriter, Transient):
    def __init__(self) -> None:
        super().__init__()
        self.setups: dict[str, int] = {}
        """By key: the step whose input has that model, instructions and tools."""
