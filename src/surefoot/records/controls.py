"""What holds across runs: pauses, business keys and quotas."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, Literal

from pydantic import Field

from surefoot.records.base import Json, JsonObject, Record

Action = Literal["cancel", "pause", "resume", "retry", "send"]


class Intervention(Record):
    """Who did something by hand, when and why."""

    by: str = ""
    reason: str = ""
    at: datetime | None = None

    def describe(self) -> str:
        by = f" by {self.by}" if self.by else ""
        return by + (f": {self.reason}" if self.reason else "")


class Pause(Intervention):
    """It holds the writes that match all that it names. With nothing named, that is all writes."""

    name: str | None = None
    """Of an agent or a flow."""
    tool: str | None = None
    run_id: str | None = None
    resumed: Intervention | None = None

    @property
    def scope(self) -> str:
        """What is paused, in words."""
        within = f"run {self.run_id}" if self.run_id else self.name
        if self.tool:
            return f"the tool {self.tool}" + (f" in {within}" if within else "")
        return within or "the task queue"

    @property
    def awaited(self) -> str:
        """In words that follow "waiting for"."""
        return f"{self.scope} to be resumed (paused{self.describe()})"


class Key(Record):
    """A business key, as a tool's `once` gave it."""

    tool: str
    text: str
    keep: timedelta


class KeyStatus(Record):
    """What has become of a business key."""

    tool: str
    key: str
    state: Literal["free", "pending", "running", "in_doubt", "done"]
    run_id: str | None = None
    """The run that holds the key, or that made the call."""
    args: JsonObject | None = None
    result: Json = None
    called_at: datetime | None = None
    kept_until: datetime | None = None
    releases: tuple[Intervention, ...] = ()


class QuotaNeed(Record):
    """What a call would take of a quota."""

    name: str
    key: str | None = None
    amount: Decimal | None = None
    """`None` if the quota's `amount` failed. The call will then fail too."""
    limit: Decimal
    per: timedelta


class ModelQuota(Record):
    """A `Quota` of dollars, as it is stored with a model."""

    name: str
    limit: Decimal
    per: timedelta
    wait: bool = False
    keyed: bool = False
    key: str | None = None
    """Worked out when a run looks the model up, since a function cannot be stored."""
    problem: str | None = None
    """Why it could not be."""
    key_function: Callable[..., Any] | None = Field(default=None, exclude=True)


class QuotaUsage(Record):
    """One key of a quota, with the `limit` and `per` that its latest call had."""

    name: str
    key: str | None = None
    limit: Decimal
    per: timedelta
    used: Decimal
    """Within the window, with what calls in flight have reserved."""

    @property
    def left(self) -> Decimal:
        return max(self.limit - self.used, Decimal())


class Operation(Intervention):
    """Something that a person did to runs in the console."""

    id: str
    action: Action
    run_ids: tuple[str, ...]
    """The first few, if there were many."""
    count: int = 1
    text: str = ""
    """The beginning of a message."""
    error: str | None = None
    """Why it was refused, or may not have been done."""
