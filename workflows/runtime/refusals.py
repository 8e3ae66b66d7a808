"""Failures which prove that a worker turned an activity away, before any of a user's code ran.

A tool's own exceptions all arrive as `TOOL_RAISED`, so none can pass for one of these.
"""

from __future__ import annotations

from collections.abc import Callable

from temporalio.exceptions import ApplicationError, FailureError

from surefoot.records import wire
from surefoot.records.events import Event, StatusSet
from surefoot.workflows.replay.patches import Patches

# Temporal's SDK gives this failure no type.
_UNDECODED = "Failed decoding arguments"


def refusal(failure: FailureError) -> str | None:
    """What the worker lacked, if the failure is a refusal."""
    if not isinstance(failure, ApplicationError):
        return None
    if failure.type == wire.PAYLOAD_UNREADABLE:
        return "a worker could not read its input from the payload store"
    if failure.type == wire.UNKNOWN_ACTIVITY:
        return "a worker that does not know the call took it"
    if not failure.type and failure.message == _UNDECODED:
        return "a worker could not decode its input, and may lack an encryption key"
    return None


class Refusals:
    """Tells people why a step waits."""

    def __init__(self, patches: Patches, note: Callable[[Event], None], step: int) -> None:
        self._patches, self._note, self._step = patches, note, step
        self.latest: str | None = None

    def __call__(self, failure: FailureError) -> bool:
        """Whether to offer the activity again."""
        if not ((why := refusal(failure)) and self._patches.applies("refused-activities")):
            return False
        if why != self.latest:
            self._note(StatusSet(text=f"Step {self._step} waits: {why}. It is tried again."))
        self.latest = why
        return True

    def ended(self) -> None:
        if self.latest:
            self._note(StatusSet(text=f"Step {self._step} no longer waits."))
