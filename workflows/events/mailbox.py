"""What becomes of each `notify` signal, and which wait is next in line for an event."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from temporalio import workflow

from surefoot.errors import UsageError
from surefoot.records import notifications as limits
from surefoot.records.base import Json
from surefoot.records.events import EventIgnored, EventReceived
from surefoot.records.notifications import Buffered, Full, MailboxState, Notification
from surefoot.records.wire import RunSetup, Start
from surefoot.workflows.runtime.parts import Part

if TYPE_CHECKING:
    from surefoot.workflows.runtime.state import RunState

_MOST_NAMES_IN_MEMO = 20


@dataclass(eq=False)
class Waiter:
    name: str
    inherits: bool
    """Whether it may consume what a fork's source left in its buffer."""


class Mailbox(Part):
    """The events of one name go to its waits one at a time, each in the order of their coming."""

    def __init__(self, run: RunState) -> None:
        self._run = run
        self._buffered: dict[str, list[Buffered]] = {}
        self._count = self._bytes = self._received = 0
        self._keys: dict[str, None] = {}
        self._waiters: dict[str, list[Waiter]] = {}
        self._inherited: tuple[Notification, ...] = ()
        self._early: list[Json] | None = []
        """Signals may be handled before the run knows its patches and what it has carried over."""
        self.signals = 0

    def restore(self, start: Start, setup: RunSetup) -> None:
        if start.carry:
            saved = start.carry.mailbox
            self._keys, self._received = dict.fromkeys(saved.keys), saved.received
            for each in saved.buffered:
                self._buffer(each)
        else:
            self._inherited = setup.recording.events
            # One that is sent again before the fork has reached its step must not count twice.
            reused = (answer.event for answer in setup.recording.answers if answer.event)
            self._keys = dict.fromkeys(event.key for event in reused if event.key)

    def snapshot(self) -> dict[str, Any]:
        buffered = tuple(each for alike in self._buffered.values() for each in alike)
        state = MailboxState(buffered=buffered, keys=tuple(self._keys), received=self._received)
        return {"mailbox": state}

    def open(self) -> None:
        early, self._early = self._early or [], None
        for event in self._inherited:
            self._buffer(self.accept(event))
        for given in early:
            self.receive(given)
        self._publish()

    def receive(self, given: Json) -> None:
        if self._early is not None:
            self._early.append(given)
            return
        self.signals += 1
        if not self._run.patches.applies("events"):
            return
        try:
            event = Notification.read(given)
        except UsageError as error:
            said = given if isinstance(given, dict) else {}
            about = {k: said[k][:200] for k in ("name", "id") if isinstance(said.get(k), str)}
            self._run.note(EventIgnored(reason=str(error), **about))
            return
        full = self._full()
        if event.key in self._keys:
            reason: str | None = "The run already has an event with this name and id."
        else:
            reason = full.refusal(event) if full else None
        if reason:
            self._run.note(EventIgnored(name=event.name, id=event.id, reason=reason))
        else:
            self._buffer(self.accept(event, self.signals - 1))
            self._publish()

    def accept(self, event: Notification, signal: int | None = None) -> Buffered:
        self._received += 1
        if event.key:
            self._keys[event.key] = None
        self._run.note(EventReceived(number=self._received, **dict(event)))
        return Buffered(event=event, number=self._received, at=workflow.now(), signal=signal)

    @contextmanager
    def in_line(self, waiter: Waiter) -> Iterator[None]:
        line = self._waiters.setdefault(waiter.name, [])
        line.append(waiter)
        self._publish()
        try:
            yield
        finally:
            line.remove(waiter)
            if not line:
                del self._waiters[waiter.name]
            self._publish()

    def next(self, name: str) -> tuple[Waiter, Buffered] | None:
        """The oldest event of this name that a wait can consume, with the oldest such wait."""
        for waiter in self._waiters.get(name, ()):
            for each in self._buffered.get(name, ()):
                if waiter.inherits or each.signal is not None:
                    return waiter, each
        return None

    def remove(self, taken: Buffered) -> None:
        alike = self._buffered.get(taken.event.name, [])
        if taken in alike:
            alike.remove(taken)
            self._count, self._bytes = self._count - 1, self._bytes - taken.event.size
        if not alike:
            self._buffered.pop(taken.event.name, None)

    def ignore(self, unfit: Buffered, reason: str, path: tuple[str, ...]) -> None:
        """It has not counted, so a corrected event may have the same id."""
        event = unfit.event
        self.remove(unfit)
        if event.key:
            self._keys.pop(event.key, None)
        self._run.note(
            EventIgnored(
                path=path, name=event.name, id=event.id, number=unfit.number, reason=reason
            )
        )
        self._publish()

    def _buffer(self, each: Buffered) -> None:
        self._buffered.setdefault(each.event.name, []).append(each)
        self._count, self._bytes = self._count + 1, self._bytes + each.event.size

    def _full(self) -> Full | None:
        buffer = (
            self._count >= limits.MAX_BUFFERED_EVENTS or self._bytes >= limits.MAX_BUFFERED_BYTES
        )
        ids = len(self._keys) >= limits.MAX_EVENT_IDS
        if not (buffer or ids):
            return None
        awaited = tuple(
            name
            for name, line in self._waiters.items()
            if buffer and len(line) > len(self._buffered.get(name, ()))
        )
        return Full(buffer=buffer, ids=ids, awaited=awaited)

    def _publish(self) -> None:
        if not self._run.scheduler.abandoned:
            full = self._full()
            self._run.visibility.set_full(
                full and full.model_copy(update={"awaited": full.awaited[:_MOST_NAMES_IN_MEMO]})
            )
