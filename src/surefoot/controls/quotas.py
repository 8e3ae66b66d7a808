"""One key of a quota: a sliding window over a log of reservations.

A reservation counts from when it is made until `per` after its call has ended. Wherever in that
time the call took effect, no window then holds more than the limit.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from temporalio.client import Client

from surefoot.controls.segmented_log import SegmentedLog, State
from surefoot.records.base import Json, Record, clock_time
from surefoot.records.controls import QuotaUsage

# Calls that end in the same thousandth of the window are kept as one sum, which bounds the state.
_BUCKETS = 1000

SECONDS_TO_SETTLE = 5
"""A call's result must not wait long for this. What is not settled stays counted."""


class Reservation(Record):
    id: str
    name: str
    key: str | None
    amount: Decimal
    limit: Decimal
    per: timedelta
    ends: datetime
    """When the call will have ended, if nothing more is heard of it."""

    @property
    def quota(self) -> str:
        return f"the quota {self.name}" + (f" for {self.key}" if self.key else "")

    @property
    def may_fit(self) -> bool:
        return self.amount <= self.limit


class _Settlement(Record):
    id: str
    used: Decimal | None
    """`None` if the call has ended in doubt, and may yet be found not to have happened."""


class Window(State):
    latest: Reservation | None = None
    longest: timedelta = timedelta()
    """The longest `per` so far. In a deploy that changes it, workers differ."""
    reserved: dict[str, tuple[datetime, Decimal]] = {}
    """By id: when its call ends, and the amount."""
    spent: dict[datetime, Decimal] = {}
    """By the end of the bucket."""

    def apply(self, entry: Json, at: datetime) -> None:
        if "used" in entry:
            self._settle(_Settlement.model_validate(entry), at)
            return
        self.latest = wanted = Reservation.model_validate(entry)
        self.longest = max(self.longest, wanted.per)
        since = at - self.longest
        self.reserved = {id: each for id, each in self.reserved.items() if each[0] > since}
        self.spent = {end: amount for end, amount in self.spent.items() if end > since}
        if self.fits(wanted, at):
            self.reserved[wanted.id] = wanted.ends, wanted.amount

    def _settle(self, settlement: _Settlement, at: datetime) -> None:
        if not (held := self.reserved.pop(settlement.id, None)):
            return
        if settlement.used is None:
            self.reserved[settlement.id] = at, held[1]
        elif settlement.used:
            width = self.longest.total_seconds() / _BUCKETS
            end = datetime.fromtimestamp(math.ceil(at.timestamp() / width) * width, UTC)
            self.spent[end] = self.spent.get(end, Decimal()) + settlement.used

    def counted(self, since: datetime, but: str | None = None) -> list[tuple[datetime, Decimal]]:
        reserved = (each for id, each in self.reserved.items() if id != but)
        return [each for each in (*self.spent.items(), *reserved) if each[0] > since]

    def used(self, since: datetime, but: str | None = None) -> Decimal:
        return sum((amount for _, amount in self.counted(since, but)), Decimal())

    def fits(self, wanted: Reservation, at: datetime) -> bool:
        return self.used(at - wanted.per, but=wanted.id) + wanted.amount <= wanted.limit

    def room_in(self, wanted: Reservation, at: datetime) -> timedelta:
        """How long until it fits, if the calls in flight end now and no others come."""
        over = self.used(at - wanted.per, but=wanted.id) + wanted.amount - wanted.limit
        for end, amount in sorted(self.counted(at - wanted.per, but=wanted.id)):
            if over > 0 >= (over := over - amount):
                return min(end, at) + wanted.per - at
        return timedelta()


class Refusal(Record):
    used: Decimal
    room_in: timedelta
    in_flight: Decimal
    """The part of `used` that calls have reserved and that have not ended."""

    def describe(self, wanted: Reservation, now: datetime, show: Callable[[Decimal], str]) -> str:
        left = max(wanted.limit - self.used, Decimal())
        room = f"There may be room at {clock_time(now + self.room_in)}"
        return (
            f"The call needs {show(wanted.amount)} of {wanted.quota}, and {show(left)} of "
            f"{show(wanted.limit)} is left. {room if wanted.may_fit else 'It will never fit'}."
        )


class QuotaLog:
    def __init__(self, client: Client, id: str, now: Callable[[], datetime]) -> None:
        self._log, self._now = SegmentedLog(client, id, Window), now

    async def reserve(self, wanted: Reservation) -> Refusal | None:
        """A second reservation with the same id takes the place of the first."""
        window = await self._log.read(stale_by=math.inf)
        # A call that plainly does not fit is kept out of the log.
        if not window.fits(wanted, self._now()):
            window = await self._log.read()
        if window.fits(wanted, self._now()):
            window = await self._log.append(wanted)
        if window.reserved.get(wanted.id) == (wanted.ends, wanted.amount):
            return None
        now = self._now()
        used = window.used(now - wanted.per, but=wanted.id)
        in_flight = sum((n for ends, n in window.reserved.values() if ends > now), Decimal())
        return Refusal(used=used, room_in=window.room_in(wanted, now), in_flight=in_flight)

    async def settle(self, id: str, used: Decimal | None) -> None:
        """The call has ended. `used` is `None` if nobody knows yet whether it happened."""
        await self._log.append(_Settlement(id=id, used=used))

    async def usage(self) -> QuotaUsage | None:
        window = await self._log.read()
        if not (latest := window.latest):
            return None
        used = window.used(self._now() - latest.per)
        return QuotaUsage(used=used, **latest.model_dump(include={"name", "key", "limit", "per"}))
