"""A call's arguments. Models often send a nested object or a list as a string of JSON."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from surefoot.definitions.shapes import Invalid, Path, Shape
from surefoot.records.base import Json, JsonObject, parse_json, too_deep


class Arguments(Shape):
    """Decodes a string only where the declared shape refuses it and wants an object or a list."""

    def __init__(self, declared: Shape) -> None:
        self._declared = declared

    @property
    def schema(self) -> JsonObject:
        return self._declared.schema

    @property
    def dumped_schema(self) -> JsonObject:
        return self._declared.dumped_schema

    def parse(self, given: Json, *, ignoring: Collection[str] = ()) -> Any:
        while True:
            try:
                return self._declared.parse(given, ignoring=ignoring)
            except Invalid as error:
                decoded = given
                for path, text in error.misplaced_strings:
                    decoded = _decoded(decoded, path, text)
                if decoded == given or too_deep(decoded):
                    raise
                given = decoded

    def dump(self, value: Any) -> Json:
        return self._declared.dump(value)


def _decoded(value: Json, path: Path, text: str) -> Json:
    if value == text:
        return next((read for read in parse_json(text) if isinstance(read, dict | list)), value)
    # A path of pydantic's also names the members of unions, which are no keys.
    for index, key in enumerate(path):
        if isinstance(value, dict) and key in value:
            return value | {key: _decoded(value[key], path[index + 1 :], text)}
        if isinstance(value, list) and isinstance(key, int) and key < len(value):
            return [*value[:key], _decoded(value[key], path[index + 1 :], text), *value[key + 1 :]]
    return value
