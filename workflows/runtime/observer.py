"""Where telemetry looks in on a run."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from surefoot.records import wire
from surefoot.records.events import Event
from surefoot.records.messages import Message
from surefoot.records.models import Setup, Usage


class Observer(Protocol):
    """It is told the same again on replay. It never raises, waits or adds a command."""

    def opened(self, start: wire.Start) -> None: ...

    def traceparent(self) -> str:
        """The W3C trace context for a child run."""

    def saw(self, event: Event) -> None:
        """A note, or the end of any tool call. Told in the task in which it happened."""

    def turned(
        self,
        step: int,
        setup: Setup,
        messages: Sequence[Message],
        outcome: wire.ModelOutcome | None,
        usage: Usage,
    ) -> None:
        """A model call has ended. With no `outcome`, it was cancelled or its workers died."""

    def closed(self, started_at: datetime, ending: wire.Ending | None) -> None:
        """With no `ending`, the run continues as new."""
