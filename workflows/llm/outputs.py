"""Typed output: the schema that a model is given, and reading its answer. Pure."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

from surefoot.approvals.policy import Checked, check
from surefoot.definitions.shapes import shape_of
from surefoot.records.base import Json, JsonObject, parse_json, to_json
from surefoot.records.numbers import is_long_number

_WRAPPER = "value"
_FENCED = re.compile(r"```(?:json)?\s*\n(.*?)\n\s*```", re.DOTALL | re.IGNORECASE)


class Output:
    def __init__(self, kind: Any) -> None:
        self.shape = shape_of(kind)

    @property
    def _wrapped(self) -> bool:
        return self.shape.schema.get("type") != "object"

    @cached_property
    def schema(self) -> JsonObject:
        """Endpoints take only an object, so anything else goes into one."""
        if not self._wrapped:
            return self.shape.schema
        inner = dict(self.shape.schema)
        shared = {"$defs": inner.pop("$defs")} if "$defs" in inner else {}
        return {
            "type": "object",
            "properties": {_WRAPPER: inner},
            "required": [_WRAPPER],
            "additionalProperties": False,
            **shared,
        }

    async def read(self, text: str) -> Checked:
        """The first reading of the text that is valid, or the problems of the likeliest."""
        problems: tuple[str, ...] = ()
        for value in self._readings(text):
            if self._is_schema(value):
                return Checked(problems=("it is the schema itself, and not a value that fits it",))
            checked = await check(self.shape, value)
            if not checked.problems:
                return Checked(value=value)
            problems = problems or checked.problems
        return Checked(problems=problems or ("the reply is not JSON",))

    def _is_schema(self, value: Json) -> bool:
        """Echoed, or with the answer in its `properties`. Optional fields would let that pass."""
        if not isinstance(value, dict) or not value:
            return False
        own, given = self.schema.get("properties", {}), value.get("properties")
        nested = "properties" not in own and isinstance(given, dict) and given.keys() & own
        return bool(nested) or value in (self.schema, self.shape.schema)

    def _readings(self, text: str) -> list[Json]:
        values = [*parse_json(text)] or [
            v for part in _FENCED.findall(text) for v in parse_json(part)
        ]
        values = values or _repaired(text)
        if not self._wrapped:
            return values
        inner = [v[_WRAPPER] for v in values if isinstance(v, dict) and list(v) == [_WRAPPER]]
        return [*inner, *values, text.strip()]


def _repaired(text: str) -> list[Json]:
    """JSON amid prose, or with a slip such as a trailing comma. Never JSON that breaks off."""
    opens = [index for index in map(text.find, "{[") if index >= 0]
    body = text[min(opens) : max(map(text.rfind, "}]")) + 1] if opens else ""
    if not body or sum(map(body.count, "{[")) != sum(map(body.count, "}]")):
        return [*parse_json(body)]
    import json_repair

    try:
        # The repair reads numbers as floats, so the model must write a long one again, validly.
        exact = not any(map(is_long_number, re.findall(r"-?\d+\.\d+", body)))
        return [*parse_json(body)] or ([to_json(json_repair.loads(body))] if exact else [])
    except (ValueError, RecursionError):
        return []
