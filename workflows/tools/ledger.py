"""What a run has changed in the world, but for the writes that it has archived. Pure."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from surefoot.records.base import Json
from surefoot.records.identity import CallKeys
from surefoot.records.results import Write
from surefoot.records.specs import ToolSpec
from surefoot.records.wire import LedgerEntry, RunSetup, Start, ToolInput
from surefoot.workflows.runtime.parts import Part


class Ledger(Part):
    def __init__(self) -> None:
        self._inherited: list[Write] = []
        self._places: dict[str, list[tuple[bool, int]]] = defaultdict(list)
        """By key: whether each write is this run's own, and its step, or else its index."""
        self.entries: dict[int, LedgerEntry] = {}
        self.undoable = 0

    def restore(self, start: Start, setup: RunSetup) -> None:
        """Take over the writes of the runs that this one follows, and its own from a checkpoint."""
        for write in setup.earlier_writes:
            for key in _keys(write):
                self._places[key].append((False, len(self._inherited)))
            self._inherited.append(write)
        for entry in start.carry.ledger if start.carry else ():
            self.begin(entry.write)
            self.entries[entry.write.step] = entry
            self.undoable += entry.call is not None
        if start.carry and start.carry.archived:
            self.undoable += start.carry.archived.undoable

    def snapshot(self) -> dict[str, Any]:
        return {"ledger": tuple(self.entries.values())}

    @property
    def writes(self) -> tuple[Write, ...]:
        return tuple(entry.write for entry in self.entries.values())

    @property
    def inherited(self) -> tuple[Write, ...]:
        return tuple(self._inherited)

    def recall(self, archived: Iterable[LedgerEntry]) -> None:
        """They come before the other entries. One that is here already may have changed since."""
        found = {entry.write.step: entry for entry in archived}
        for step, entry in found.items():
            for key in () if step in self.entries else _keys(entry.write):
                self._places[key].append((True, step))
        if found:
            self.entries = found | self.entries

    def alike(self, keys: Iterable[str]) -> list[Write]:
        """The writes that have any of these `CallKeys`, oldest first."""
        places = sorted({place for key in keys for place in self._places.get(key, ())})
        return [self.entries[at].write if own else self._inherited[at] for own, at in places]

    def begin(self, write: Write) -> None:
        self.forget(write.step)
        self.entries[write.step] = LedgerEntry(write=write)
        for key in _keys(write):
            self._places[key].append((True, write.step))

    def forget(self, step: int) -> None:
        """The call is known to have changed nothing."""
        if entry := self.entries.pop(step, None):
            for key in _keys(entry.write):
                self._places[key].remove((True, step))

    def mark(self, step: int, state: str, note: str = "", **more: object) -> None:
        if entry := self.entries.get(step):
            write = entry.write.model_copy(update={"state": state, "note": note, **more})
            self.entries[step] = entry.model_copy(update={"write": write})

    def did_not_happen(self, earlier: Write) -> None:
        """A write that an earlier run left in doubt is now known to have changed nothing."""
        found = earlier.model_copy(update={"state": "not_happened", "note": ""})
        self._inherited = [found if write == earlier else write for write in self._inherited]

    def stands(self, call: ToolInput, spec: ToolSpec, result: Json) -> None:
        if entry := self.entries.pop(call.step, None):
            write = entry.write.model_copy(update={"state": "stands", "note": ""})
            undo = call.model_copy(update={"action": "undo", "result": result})
            # Put back at the end: the newest effect is the one that finished last.
            self.entries[call.step] = LedgerEntry(write=write)
            if spec.has_undo:
                self.entries[call.step] = LedgerEntry(write=write, call=undo, spec=spec)
                self.undoable += 1


def _keys(write: Write) -> CallKeys:
    return CallKeys.of(write.tool, write.args, write.given)
