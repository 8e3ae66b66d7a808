"""An event that is sent to a run from outside, and the limits on such events."""

from __future__ import annotations

from datetime import datetime
from typing import Final

from surefoot.errors import UsageError
from surefoot.records.base import (
    Json,
    Record,
    canonical,
    checked_json,
    digest,
    one_line,
    parse_json,
    valid_text,
)

MAX_EVENT_BYTES: Final = 64_000
MAX_BUFFERED_EVENTS: Final = 1_000
MAX_BUFFERED_BYTES: Final = 2_000_000
MAX_EVENT_IDS: Final = 10_000
_LONGEST_NAME = 200


class Notification(Record):
    """The argument of the signal `notify`."""

    name: str
    data: Json = None
    id: str | None = None

    @classmethod
    def checked(cls, name: object, data: object, id: object) -> Notification:
        """Raises `UsageError` for what no run would take."""
        event = cls(
            name=check_name(name),
            data=checked_json(data, "The event"),
            id=None if id is None else _check_text(id, "id", "evt_881"),
        )
        if event.size > MAX_EVENT_BYTES:
            raise UsageError(
                f"The event's data is {event.size:,} bytes, and the limit is {MAX_EVENT_BYTES:,}. "
                "Send a reference to the data, and fetch it in a tool."
            )
        return event

    @classmethod
    def read(cls, given: Json) -> Notification:
        """What anyone may have sent as the signal. Raises `UsageError`."""
        if isinstance(given, str):
            (given,) = parse_json(given) or (given,)
        if not isinstance(given, dict) or given.keys() - cls.model_fields.keys():
            raise UsageError(
                'The signal is malformed. Send an object with "name" and, if needed, "data" and '
                '"id", and no other keys.'
            )
        return cls.checked(given.get("name"), given.get("data"), given.get("id"))

    @property
    def size(self) -> int:
        return len(canonical(self.data).encode())

    @property
    def key(self) -> str | None:
        """The same for each delivery of one event."""
        return None if self.id is None else digest(canonical([self.name, self.id]))


def check_name(name: object) -> str:
    return _check_text(name, "name", "settled")


def _check_text(text: object, what: str, example: str) -> str:
    if not (isinstance(text, str) and text.strip() and len(text) <= _LONGEST_NAME):
        raise UsageError(
            f"An event's {what} is a string of 1 to {_LONGEST_NAME} characters, such as "
            f"{example!r}, not {one_line(valid_text(repr(text)), 40)}."
        )
    return valid_text(text)


class Buffered(Record):
    """An event that a run has accepted, and that no wait has consumed."""

    event: Notification
    number: int
    at: datetime
    """When a worker first saw it, which may be long after Temporal did."""
    signal: int | None = None
    """Its index among the `notify` signals of its execution. `None` if a fork inherited it."""


class MailboxState(Record):
    buffered: tuple[Buffered, ...] = ()
    keys: tuple[str, ...] = ()
    received: int = 0


class Full(Record):
    """The limits that a run has reached. It is in the memo, so that senders can be told."""

    buffer: bool = False
    ids: bool = False
    awaited: tuple[str, ...] = ()
    """The names that a wait would consume at once, and that so need no room in the buffer."""

    def refusal(self, event: Notification) -> str | None:
        if self.ids and event.id is not None:
            return (
                f"The run remembers {MAX_EVENT_IDS:,} event ids, which is the limit. "
                "Spread the events over more runs."
            )
        if self.buffer and event.name not in self.awaited:
            return (
                f"The run's buffer of events is full ({MAX_BUFFERED_EVENTS:,} events or "
                f"{MAX_BUFFERED_BYTES:,} bytes). Send the event again once it has consumed some."
            )
        return None
