"""A limit that all runs share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from surefoot.definitions.approval import check_duration
from surefoot.errors import UsageError
from surefoot.records.controls import ModelQuota


@dataclass(frozen=True)
class Quota:
    """At most `limit` in any stretch of time as long as `per`, over all runs of a namespace."""

    name: str
    _: KW_ONLY
    limit: float | Decimal
    per: timedelta
    amount: Callable[..., Any] | None = None
    """A function of the call's arguments. Without it, each call counts as 1."""
    key: Callable[..., Any] | None = None
    """A function of the call's arguments. Each value that it gives has the whole `limit`."""
    wait: bool = False
    """Whether a call over the limit waits for room, in place of raising `QuotaExceeded`."""

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip()):
            raise UsageError('A quota needs a name, as in Quota("payouts", limit=..., per=...).')
        as_amount(self.limit, f"The limit of quota {self.name}")
        check_duration(self.per or timedelta(), f"per= of quota {self.name}")
        if not all(each is None or callable(each) for each in (self.amount, self.key)):
            raise UsageError(
                f"amount= and key= of quota {self.name} are functions: `lambda cents: cents`."
            )

    def _for_model(self) -> ModelQuota:
        if self.amount:
            raise ValueError("a model's quota counts dollars, so drop its amount=")
        return ModelQuota(
            name=self.name,
            limit=Decimal(str(self.limit)),
            per=self.per,
            wait=self.wait,
            keyed=self.key is not None,
            key_function=self.key,
        )


def as_amount(value: object, what: str) -> Decimal:
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    if not (is_number and (amount := Decimal(str(value))).is_finite() and amount >= 0):
        raise UsageError(f"{what} is {value!r}. It must be a number, 0 or more.")
    return amount
