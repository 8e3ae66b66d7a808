"""JSON numbers with more digits than a float holds. They travel as strings, so none is lost."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any

_NUMBER = re.compile(r"-?\d+(\.\d+|(\.\d+)?[eE][-+]?\d+)")
_DIGITS_THAT_ALWAYS_FIT = 15


def read_number(text: str) -> float | str:
    """A `parse_float` for `json`."""
    number = float(text)
    if len(text) <= _DIGITS_THAT_ALWAYS_FIT or number == 0 or not math.isfinite(number):
        return number
    return number if Decimal(repr(number)) == Decimal(text) else text


def is_long_number(value: object) -> bool:
    return isinstance(value, str) and bool(_NUMBER.fullmatch(value)) and read_number(value) is value


def rounded(value: Any, numbers: Collection[str]) -> Any:
    """The JSON value with these long numbers as floats, for a type that takes no string."""
    match value:
        case str() if value in numbers:
            return float(value)
        case dict():
            return {key: rounded(item, numbers) for key, item in value.items()}
        case list():
            return [rounded(item, numbers) for item in value]
        case _:
            return value
