"""`ctx.undoing()`: a block whose calls are taken back if it ends abnormally."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from temporalio.exceptions import FailureError

from surefoot.records.events import ToolUndone
from surefoot.records.results import Write
from surefoot.records.specs import ToolSpec
from surefoot.records.wire import ToolInput
from surefoot.workflows.controls.call_controls import free_key
from surefoot.workflows.runtime.outages import Retry
from surefoot.workflows.runtime.state import RunState
from surefoot.workflows.runtime.tasks import spawn, wait_through_cancels
from surefoot.workflows.runtime.undo_blocks import UndoBlock, blocks
from surefoot.workflows.tools.activity import attempt, explain, never_began


class Compensation:
    def __init__(self, run: RunState, block: UndoBlock) -> None:
        self._run = run
        self._block = block
        self._writes: list[Write] = []

    async def __aenter__(self) -> list[Write]:
        self._around = blocks.get()
        blocks.set((*self._around, self._block))
        self._run.undo.open.append(self._block)
        return self._writes

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._run.scheduler.abandoned:
            return
        blocks.set(self._around)
        self._run.undo.open.remove(self._block)
        self._run.undo.running += 1
        cancels: list[bool] = []
        try:
            if kind is None and await self._ends_well():
                return
            self._block.closed = True
            await wait_through_cancels(undoing := spawn(self._undo()), lambda: cancels.append(True))
        finally:
            self._run.undo.running -= 1
        undoing.result()
        if cancels or kind is None:
            raise asyncio.CancelledError

    async def _ends_well(self) -> bool:
        """Not if the run has been stopped, even while its archived writes were being read."""
        with suppress(asyncio.CancelledError):
            if not self._run.lifecycle.halted:
                writes = await self._listed()
                if not self._run.lifecycle.halted:
                    self._writes += writes
                    return True
        return False

    async def _undo(self) -> None:
        # A write that is still running may yet take effect, and then must be undone too.
        for call in self._run.lifecycle.cancel_calls(self._block):
            await wait_through_cancels(call)
        await undo(self._run, self._block.uncommitted)
        self._writes += await self._listed()

    async def _listed(self) -> list[Write]:
        steps = dict.fromkeys(self._block.steps)
        writes = await self._run.archive.writes(steps)
        return [writes[step] for step in steps if step in writes]


async def undo(run: RunState, steps: Iterable[int]) -> None:
    """Undo those of the steps that stand and can be undone, newest first."""
    ledger, chosen, irreversible = run.ledger, set(steps), None
    await run.archive.recall(chosen)
    for step in [step for step in reversed(ledger.entries) if step in chosen]:
        entry = ledger.entries[step]
        if (call := entry.call) and entry.spec and entry.write.state == "stands":
            ledger.mark(step, "undo_failed", "its undo did not finish")
            guard = {"execution": run.info.execution if entry.spec.once else None}
            error = await _undo_call(run, call.model_copy(update=guard), entry.spec)
            if not error:
                await free_key(run, call)
            state = "undo_failed" if error else "undone"
            ledger.mark(step, state, error or "", undone_past=irreversible)
            ledger.undoable -= 1
            run.note(ToolUndone(path=call.path, step=step, tool=call.tool, error=error))
        write = ledger.entries[step].write
        if write.effect == "irreversible" and write.state not in ("undone", "not_happened"):
            irreversible = step


async def _undo_call(run: RunState, call: ToolInput, spec: ToolSpec) -> str | None:
    tool, call = (
        run.undo.tools.pop(call.step, None),
        call.model_copy(update={"earlier_attempts": 0}),
    )
    try:
        with Retry(run, f"the undo of {spec.name}", call.step, call.path) as retry:
            outcome = await attempt(run, call, spec, tool)
            while outcome.status == "later" and await retry.wait_after(call, outcome, spec):
                outcome = await attempt(run, call, spec, tool)
    except FailureError as failure:
        unsure = "" if never_began(failure) else " The undo may or may not have taken effect."
        return f"{explain(failure, spec)}.{unsure}"
    except asyncio.CancelledError:
        return "Temporal cancelled the undo."
    if outcome.status == "reset":
        return "The run was reset, so the undo may have been made before. It was not repeated."
    return None if outcome.status == "ok" else outcome.error or "The undo refused."
