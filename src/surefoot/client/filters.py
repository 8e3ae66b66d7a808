"""Which runs to list."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from surefoot.errors import UsageError
from surefoot.records.base import JsonObject, to_json
from surefoot.records.queries import quoted, timestamp
from surefoot.records.results import RunSummary

_IN_TEMPORAL: dict[str, tuple[str, ...]] = {
    "running": ("Running",),
    "waiting": ("Running",),
    "completed": ("Completed",),
    "stopped": ("Failed",),
    "failed": ("Failed", "Terminated", "TimedOut"),
    "cancelled": ("Canceled",),
}
# Temporal keeps times as nanoseconds in 64 bits.
_EARLIEST, _LATEST = datetime(1971, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class RunFilter:
    name: str | None
    states: Sequence[str]
    caller: JsonObject
    since: datetime | None
    until: datetime | None
    reasons: Sequence[str]
    parent: str | None

    @classmethod
    def of(
        cls,
        name: str | None,
        state: str | Sequence[str] | None,
        caller: Mapping[str, Any] | None,
        since: datetime | timedelta | None,
        until: datetime | timedelta | None,
        reason: str | Sequence[str] | None,
        parent: str | None,
    ) -> RunFilter:
        states = [state] if isinstance(state, str) else list(state or _IN_TEMPORAL)
        if unknown := [each for each in states if each not in _IN_TEMPORAL]:
            known = ", ".join(_IN_TEMPORAL)
            raise UsageError(f"{unknown[0]!r} is not a state. Use one of: {known}.")
        reasons = [reason] if isinstance(reason, str) else reason or ()
        if not (isinstance(reasons, Sequence) and all(isinstance(each, str) for each in reasons)):
            raise UsageError(
                "reason must be a stop reason, such as 'model_error', or a list of them."
            )
        first, last = _moment(since, "since"), _moment(until, "until")
        if first and last and first > last:
            raise UsageError("since is later than until, so no run can match. Swap them.")
        return cls(name, states, to_json(dict(caller or {})), first, last, reasons, parent)

    def query(self, task_queue: str) -> str:
        """As much of the filter as Temporal can apply."""
        statuses = dict.fromkeys(status for each in self.states for status in _IN_TEMPORAL[each])
        parts = [
            f"TaskQueue = {quoted(task_queue)}",
            f"ExecutionStatus IN ({', '.join(map(quoted, statuses))})",
        ]
        if self.name:
            parts.append(f"WorkflowType = {quoted(self.name)}")
        if self.reasons:
            parts.append("ExecutionStatus != 'Completed'")
        for operator, moment in ((">=", self.since), ("<", self.until)):
            if moment:
                bound = f"{operator} {timestamp(moment)}"
                parts.append(
                    f"(CloseTime {bound} OR (ExecutionStatus = 'Running' AND StartTime {bound}))"
                )
        return " AND ".join(parts)

    def matches(self, run: RunSummary) -> bool:
        """The rest of the filter, which needs the memo."""
        return (
            run.state in self.states
            and (not self.reasons or run.stop_reason in self.reasons)
            and self.parent in (None, run.parent)
            and self.matches_caller(run.caller)
        )

    def matches_caller(self, caller: JsonObject | None) -> bool:
        return all(item in (caller or {}).items() for item in self.caller.items())


def _moment(given: object, what: str) -> datetime | None:
    if given is None:
        return None
    if isinstance(given, timedelta) and given >= timedelta():
        now = datetime.now(UTC)
        return now - min(given, now - _EARLIEST)
    if not isinstance(given, datetime):
        raise UsageError(f"{what} must be a datetime, or a timedelta that says how long ago.")
    if not _EARLIEST.year < given.year < _LATEST.year:
        return _EARLIEST if given.year <= _EARLIEST.year else _LATEST
    return given.astimezone(UTC)
