"""Reading a query string, and picking from the index what it asks for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar, get_args

from starlette.datastructures import QueryParams

from surefoot.console.decisions import Decided
from surefoot.console.entries import Entry, OpenRequest
from surefoot.console.inbox import RequestLine
from surefoot.console.search import mentions, searchable, words_of
from surefoot.errors import UsageError
from surefoot.records.states import StateName

T = TypeVar("T")

_MOST_IN_A_PAGE = 1_000
_STATES = (*(name for each in get_args(StateName) for name in get_args(each)), "unsettled")


@dataclass(frozen=True)
class Query:
    words: Sequence[str]
    caller: Sequence[str]
    name: str | None
    states: Sequence[str]
    task_queue: str | None
    parent: str | None
    since: datetime | None
    until: datetime | None
    paused: Collection[str] = ()
    """The runs with a pause of their own. One that has no step to hold yet does not know of it."""

    @classmethod
    def of(cls, given: QueryParams) -> Query:
        states = given.getlist("state")
        if unknown := [each for each in states if each not in _STATES]:
            raise UsageError(f"{unknown[0]!r} is not a state. Use one of: {', '.join(_STATES)}.")
        since, until = _moment(given, "since"), _moment(given, "until")
        if since and until and since > until:
            raise UsageError("The period ends before it begins. Swap the two times.")
        return cls(
            words=words_of(given.get("q", "")),
            caller=words_of(given.get("caller", "")),
            name=given.get("name") or None,
            states=states,
            task_queue=given.get("task_queue") or None,
            parent=given.get("parent") or None,
            since=since,
            until=until,
        )

    def runs(self, entries: Iterable[Entry]) -> list[Entry]:
        return [
            entry
            for entry in entries
            if self._is_about(entry) and self._is_within(entry.time)
            if mentions(self.words, *entry.texts)
        ]

    def requests(self, waiting: Sequence[Entry]) -> list[RequestLine]:
        """Oldest first."""
        calls = Counter(each.call for entry in waiting for each in entry.requests)

        def line(each: OpenRequest) -> RequestLine:
            twins = calls[each.call] - 1 if each.call else 0
            return each.line.model_copy(update={"twins": twins}) if twins else each.line

        found = [
            line(each)
            for entry in filter(self._is_about, waiting)
            for each in entry.requests
            if self._is_within(each.line.requested_at) and mentions(self.words, *each.texts)
        ]
        return sorted(found, key=lambda each: each.requested_at)

    def decisions(self, entries: Iterable[Entry]) -> list[Decided]:
        """Newest first."""
        found = [
            each
            for entry in entries
            if (details := entry.details) and self._is_about(entry)
            for each in details.decided
            if self._is_within(each.line.at) and mentions(self.words, each.text, details.task)
        ]
        return sorted(found, key=lambda each: each.line.at, reverse=True)

    def _is_about(self, entry: Entry) -> bool:
        run = entry.listed
        return (
            self.name in (None, run.name)
            and self.task_queue in (None, entry.task_queue)
            and self.parent in (None, run.parent)
            and (not self.states or any(self._is_in(entry, state) for state in self.states))
            and (not self.caller or mentions(self.caller, searchable(run.caller)))
        )

    def _is_within(self, moment: datetime) -> bool:
        return not ((self.since and moment < self.since) or (self.until and moment >= self.until))

    def _is_in(self, entry: Entry, state: str) -> bool:
        if state == "unsettled":
            return entry.state.unsettled_writes > 0
        if state == "paused" and entry.listed.id in self.paused and not entry.listed.finished_at:
            return True
        return state in (entry.listed.state, entry.state.name)


def page(found: Sequence[T], given: QueryParams) -> Sequence[T]:
    limit, offset = number(given, "limit", 100), number(given, "offset", 0)
    if not 1 <= limit <= _MOST_IN_A_PAGE:
        raise UsageError(f"limit must be from 1 to {_MOST_IN_A_PAGE}.")
    if offset < 0:
        raise UsageError("offset must be 0 or more.")
    return found[offset : offset + limit]


def parameter(given: QueryParams, name: str) -> str:
    if value := given.get(name):
        return value
    raise UsageError(f"Give {name} in the query.")


def number(given: QueryParams, name: str, default: int | None = None) -> int:
    try:
        return int(given.get(name, str(default)))
    except ValueError:
        raise UsageError(f"Give {name} in the query, as a whole number.") from None


def _moment(given: QueryParams, name: str) -> datetime | None:
    if not (text := given.get(name)):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise UsageError(f"Give {name} as a time such as 2031-05-17T14:00:00Z.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
