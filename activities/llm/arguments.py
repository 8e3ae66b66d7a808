"""A tool call's arguments, read as the model meant them.

Wrappers are taken off, but broken JSON is never repaired: a guess at `{"cents": 5` moves money.
"""

from __future__ import annotations

import json
import re

from surefoot.activities.llm import lenient_json
from surefoot.records.base import Json, JsonObject, one_line, valid_text
from surefoot.records.numbers import read_number

_FENCE = re.compile(r"```[A-Za-z]*(.*)```", re.DOTALL)
_MOST_WRAPPERS = 4
_CUT_OFF = (
    "The arguments were cut off by the limit on a reply's length, so the call was not run. "
    "Call again with shorter arguments."
)


def read_arguments(given: Json, *, cut_off: bool = False) -> tuple[JsonObject, str | None]:
    """The arguments, or else why they cannot be read. `cut_off`: the reply ended in this call."""
    # Some servers close or blank the JSON of a call that was cut off, so it may look whole.
    if cut_off:
        return {}, _CUT_OFF
    try:
        return lenient_json.storable(_unwrapped(given)), None
    except (ValueError, RecursionError) as error:
        sent = f" You sent: {one_line(valid_text(given), 300)}" if isinstance(given, str) else ""
        return (
            {},
            f"The arguments are not one JSON object ({error}), so the call was not run.{sent}",
        )


def _unwrapped(value: Json) -> JsonObject:
    for _ in range(_MOST_WRAPPERS):
        if not isinstance(value, str):
            break
        source = value.strip()
        if fenced := _FENCE.fullmatch(source):
            source = fenced[1].strip()
        value = json.loads(source, strict=False, parse_float=read_number) if source else None
    if value is None or value == []:
        return {}
    if not isinstance(value, dict):
        raise ValueError("each argument needs its name")
    return value
