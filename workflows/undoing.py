"""`ctx.undoing()`: a block whose calls are taken back if it ends abnormally."""

from __future__ import annotations

import asyncio

from surefoot.records.results import Write
from surefoot.workflows.state import Block, RunState, blocks
from surefoot.workflows.tasks import outlast, spawn


class Undoing:
    def __init__(self, run: RunState, block: Block) -> None:
        self._run = run
        self._block = block
        self._writes: list[Write] = []

    async def __aenter__(self) -> list[Write]:
        self._around = blocks.get()
        blocks.set((*self._around, self._block))
        self._run.open_blocks.append(self._block)
        return self._writes

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._run.journal.abandoned:
            return
        blocks.set(self._around)
        self._run.open_blocks.remove(self._block)
        if kind is None and not self._run.halted:
            self._list_writes()
            return
        self._block.closed = True
        self._run.undoing += 1
        cancels: list[bool] = []
        try:
            await outlast(undo := spawn(self._undo()), lambda: cancels.append(True))
        finally:
            self._run.undoing -= 1
        undo.result()
        if cancels or kind is None:
            raise asyncio.CancelledError

    async def _undo(self) -> None:
        # A write that is still running may yet take effect, and then must be undone too.
        for call in self._run.cancel_flights(self._block):
            await outlast(call)
        await self._run.ledger.undo(self._block.uncommitted, self._run.execution)
        self._list_writes()

    def _list_writes(self) -> None:
        entries, steps = self._run.ledger.entries, dict.fromkeys(self._block.steps)
        self._writes += [entries[step].write for step in steps if step in entries]
