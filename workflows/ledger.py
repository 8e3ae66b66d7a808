"""What a run has changed in the world, and taking it back."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

from temporalio.exceptions import FailureError

from surefoot.definitions.tool import Tool
from surefoot.records.base import Json, JsonObject
from surefoot.records.events import Event, ToolUndone
from surefoot.records.results import Write
from surefoot.records.specs import ToolSpec
from surefoot.records.wire import LedgerEntry, ToolInput
from surefoot.workflows.attempts import attempt, explain, never_began
from surefoot.workflows.gates.loops import call_key
from surefoot.workflows.journal import Journal


class Ledger:
    def __init__(self, journal: Journal, note: Callable[[Event], None]) -> None:
        self._journal = journal
        self._note = note
        self._tools: dict[int, Tool[..., Any] | None] = {}
        self._alike: dict[str, list[Write | int]] = {}
        self.entries: dict[int, LedgerEntry] = {}
        self.undoable = 0

    def inherit(self, earlier: Iterable[Write], entries: Iterable[LedgerEntry]) -> None:
        """Take over the writes of the runs that this one follows, and its own from a checkpoint."""
        for write in earlier:
            self._alike.setdefault(call_key(write.tool, write.args), []).append(write)
        for entry in entries:
            self.begin(entry.write)
            self.entries[entry.write.step] = entry
            self.undoable += entry.call is not None

    @property
    def writes(self) -> tuple[Write, ...]:
        return tuple(entry.write for entry in self.entries.values())

    def alike(self, tool: str, args: JsonObject) -> list[Write]:
        """Earlier writes by the same tool with the same arguments, oldest first."""
        found = self._alike.get(call_key(tool, args), ())
        return [self.entries[each].write if isinstance(each, int) else each for each in found]

    def begin(self, write: Write) -> None:
        self.entries[write.step] = LedgerEntry(write=write)
        self._alike.setdefault(call_key(write.tool, write.args), []).append(write.step)

    def forget(self, step: int) -> None:
        """The call is known to have changed nothing."""
        if entry := self.entries.pop(step, None):
            self._alike[call_key(entry.write.tool, entry.write.args)].remove(step)

    def mark(self, step: int, state: str, note: str = "", **more: object) -> None:
        if entry := self.entries.get(step):
            write = entry.write.model_copy(update={"state": state, "note": note, **more})
            self.entries[step] = entry.model_copy(update={"write": write})

    def stands(
        self, call: ToolInput, spec: ToolSpec, tool: Tool[..., Any] | None, result: Json
    ) -> None:
        if entry := self.entries.pop(call.step, None):
            write = entry.write.model_copy(update={"state": "stands", "note": ""})
            undo = call.model_copy(update={"action": "undo", "result": result})
            # Put back at the end: the newest effect is the one that finished last.
            self.entries[call.step] = LedgerEntry(write=write)
            if spec.has_undo:
                self.entries[call.step] = LedgerEntry(write=write, call=undo, spec=spec)
                self._tools[call.step] = tool
                self.undoable += 1

    async def undo(self, steps: Iterable[int], execution: str) -> None:
        """Undo those of the steps that stand and can be undone, newest first."""
        chosen, irreversible = set(steps), None
        for step in [step for step in reversed(self.entries) if step in chosen]:
            entry = self.entries[step]
            if entry.call and entry.spec and entry.write.state == "stands":
                self.mark(step, "undo_failed", "its undo did not finish")
                guard = {"execution": execution if entry.spec.once else None}
                error = await self._undo(entry.call.model_copy(update=guard), entry.spec)
                state = "undo_failed" if error else "undone"
                self.mark(step, state, error or "", undone_past=irreversible)
                self.undoable -= 1
                call = entry.call
                self._note(ToolUndone(path=call.path, step=step, tool=call.tool, error=error))
            write = self.entries[step].write
            if write.effect == "irreversible" and write.state not in ("undone", "not_happened"):
                irreversible = step

    async def _undo(self, call: ToolInput, spec: ToolSpec) -> str | None:
        try:
            outcome = await attempt(self._journal, call, spec, self._tools.pop(call.step, None))
        except FailureError as failure:
            unsure = "" if never_began(failure) else " The undo may or may not have taken effect."
            return f"{explain(failure, spec)}.{unsure}"
        except asyncio.CancelledError:
            return "Temporal cancelled the undo."
        if outcome.status == "reset":
            return "The run was reset, so the undo may have been made before. It was not repeated."
        return None if outcome.status == "ok" else outcome.error or "The undo refused."
