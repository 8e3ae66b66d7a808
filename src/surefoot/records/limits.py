"""The bounds of a run."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING, Any, Final

from pydantic import ConfigDict, Field, ValidationError

from surefoot.errors import UsageError
from surefoot.records.base import JsonObject, Record
from surefoot.records.validation_errors import explain

MAX_TASK_BYTES: Final = 16_000_000
MAX_RESULT_BYTES: Final = 32_000_000
MAX_CALLER_BYTES: Final = 2_000
MAX_NESTING: Final = 8
LONGEST_WAIT: Final = timedelta(days=36_500)
GRACE: Final = timedelta(seconds=1)
"""How long past its timeout a write may still be at work, since clocks differ."""


class Limits(Record):
    """What the gates enforce. Where limits are layered, only the fields that were set override."""

    model_config = ConfigDict(extra="forbid")

    max_turns: int = Field(default=30, ge=1)
    max_repeats: int = Field(default=3, ge=2)
    max_tokens: int = Field(default=1_000_000, ge=1)
    max_cost_usd: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    deadline: timedelta | None = Field(default=None, gt=timedelta(0), le=LONGEST_WAIT)

    if not TYPE_CHECKING:

        def __init__(self, **limits: Any) -> None:
            try:
                super().__init__(**limits)
            except ValidationError as error:
                known = ", ".join(Limits.model_fields)
                raise UsageError(f"Limits: {explain(error)}. The limits are {known}.") from None

        # Tells pydantic to read stored limits without __init__, whose checks are for users' typos.
        __init__.__pydantic_base_init__ = True

    def overrides(self) -> JsonObject:
        """The fields that were set, as JSON."""
        return self.model_dump(mode="json", exclude_unset=True)


def layered(*overrides: JsonObject) -> Limits:
    """The defaults, overridden by each layer in turn."""
    return Limits(**{name: value for layer in overrides for name, value in layer.items()})


def layered_as_known(*overrides: JsonObject) -> Limits:
    """`layered`, for a reader, which leaves out the limits that only a newer Surefoot has."""
    known = Limits.model_fields
    return layered(*({k: v for k, v in layer.items() if k in known} for layer in overrides))
