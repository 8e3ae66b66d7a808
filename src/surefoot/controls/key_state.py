"""A business key's log, and the state that it adds up to. Pure, and part of the stored format.

The log begins when a call claims a free key, and ends when the key is free again. An entry that
does not fit the state at its place in the log changes nothing, which is what settles a race.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from surefoot.records.base import Json, JsonObject, Record
from surefoot.records.controls import Intervention

_MOST_RELEASES = 20


class Holder(Record):
    """The step that may use the key. It lasts no longer than its execution."""

    run_id: str
    execution: str
    step: int


class KeyCall(Record):
    """A call that has begun under the key."""

    holder: Holder
    idempotency_key: str
    args: JsonObject
    ends: datetime
    """Until then it may still take effect."""


class Claim(Record):
    """The first entry."""

    holder: Holder
    keep: timedelta
    releases: tuple[Intervention, ...] = ()


class Entry(Record):
    type: Literal["taken", "begun", "left", "done", "not_happened", "freed", "waiting"]
    holder: Holder | None = None
    previous: Holder | None = None
    """With `taken`: the holder that was found to be gone."""
    call: KeyCall | None = None
    unused: bool = False
    """With `left`: no call that this holder began took effect."""
    idempotency_key: str | None = None
    """The call that is `done`, has `not_happened`, or is `freed`: undone, expired or released."""
    result: Json = None
    release: Intervention | None = None


@dataclass
class KeyState:
    claimed_at: datetime
    keep: timedelta
    holder: Holder | None
    releases: tuple[Intervention, ...] = ()
    call: KeyCall | None = None
    called_at: datetime | None = None
    done: bool = False
    result: Json = None
    waiting: set[str] = field(default_factory=set)
    """The runs to wake when the holder lets go."""

    @property
    def free(self) -> bool:
        return not (self.holder or self.call)

    @property
    def kept_until(self) -> datetime | None:
        return self.called_at + self.keep if self.done and self.called_at else None

    def apply(self, entry: Entry, at: datetime) -> None:
        if self.free:
            return
        holds = self.holder is not None and entry.holder == self.holder
        its_own = self.call is not None and self.call.holder == entry.holder
        names_it = self.call is not None and self.call.idempotency_key == entry.idempotency_key
        match entry.type:
            case "taken" if entry.previous == self.holder and not self.done:
                self.holder = entry.holder
            case "begun" if holds and (its_own or not self.call):
                self.call, self.called_at = entry.call, at
            case "left" if holds:
                self.holder, self.call = None, None if entry.unused and its_own else self.call
            case "done" if names_it and not self.done:
                self.holder, self.done, self.result = None, True, entry.result
            case "not_happened" if names_it and not self.done:
                self.call = None
            case "freed" if names_it and (self.done or entry.previous == self.holder):
                self.holder, self.call, self.done = None, None, False
                if entry.release:
                    release = entry.release.model_copy(update={"at": at})
                    self.releases = (*self.releases, release)[-_MOST_RELEASES:]
            case "waiting" if entry.holder:
                self.waiting.add(entry.holder.run_id)
