"""The test's time, as a function of real time."""

from __future__ import annotations

import threading
from bisect import bisect_right
from datetime import UTC, datetime, timedelta

from google.protobuf.timestamp_pb2 import Timestamp


class Timeline:
    """Real time, plus all that had been skipped by then.

    A skip changes no earlier moment, so a replay sees the times that the run saw.
    """

    def __init__(self) -> None:
        self._skips: list[datetime] = []
        self._totals = [timedelta()]
        self._lock = threading.Lock()  # Workflows run in threads.

    @property
    def skipped(self) -> timedelta:
        return self._totals[-1]

    def skip(self, duration: timedelta) -> None:
        with self._lock:
            self._skips.append(datetime.now(UTC))
            self._totals.append(self.skipped + duration)

    def now(self) -> datetime:
        return self.at(datetime.now(UTC))

    def at(self, real: datetime) -> datetime:
        with self._lock:
            return real + self._totals[bisect_right(self._skips, real)]

    def shift(self, *stamps: Timestamp) -> None:
        """Turn the real times that are set into the test's."""
        for stamp in stamps:
            if stamp.seconds:
                stamp.FromDatetime(self.at(stamp.ToDatetime(UTC)))
