"""`ctx.undoing()`: a block whose calls are taken back if it ends abnormally."""

from __future__ import annotations

import asyncio

from surefoot.workflows.state import Block, RunState, blocks
from surefoot.workflows.tasks import outlast, spawn


class Undoing:
    def __init__(self, run: RunState, block: Block) -> None:
        self._run = run
        self._block = block

    async def __aenter__(self) -> None:
        self._around = blocks.get()
        blocks.set((*self._around, self._block))

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is GeneratorExit:
            return
        blocks.set(self._around)
        if kind is None and not self._run.halted:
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
        await self._run.ledger.undo(self._block.steps)
