"""The `undoing` blocks that are open in a run."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from surefoot.definitions.tool_definition import ToolDefinition
from surefoot.records.wire import RunSetup, Start
from surefoot.workflows.runtime.parts import Part


@dataclass(eq=False)
class UndoBlock:
    """An `undoing` block."""

    steps: list[int] = field(default_factory=list)
    committed: int = 0
    """How many of the first steps are no longer to be undone."""
    pivots: set[str] = field(default_factory=set)
    """The tools whose call commits the block."""
    closed: bool = False

    @property
    def uncommitted(self) -> list[int]:
        return self.steps[self.committed :]

    def commit(self) -> None:
        self.committed = len(self.steps)


blocks: ContextVar[tuple[UndoBlock, ...]] = ContextVar("blocks", default=())
"""The `undoing` blocks around the current code. Tasks inherit them."""


class UndoBlocks(Part):
    def __init__(self) -> None:
        self.open: list[UndoBlock] = []
        self.at_checkpoint: tuple[UndoBlock, ...] = ()
        """Those around the checkpoint at which the run is about to continue as new."""
        self.carried: list[UndoBlock] = []
        """Those that were around the last checkpoint, until the root enters them again."""
        self.running = 0
        """How many are being undone."""
        self.tools: dict[int, ToolDefinition | None] = {}
        """By step: today's tool, which a worker may not find by its name."""

    def restore(self, start: Start, setup: RunSetup) -> None:
        if carry := start.carry:
            carried = zip_longest(carry.blocks, carry.committed)
            self.carried = [UndoBlock(list(steps), done or 0) for steps, done in carried]

    def snapshot(self) -> dict[str, Any]:
        return {
            "blocks": tuple(tuple(block.steps) for block in self.at_checkpoint),
            "committed": tuple(block.committed for block in self.at_checkpoint),
        }
