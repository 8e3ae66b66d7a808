r"""JSON Schema validators whose patterns may use what `re` lacks, such as `\p{L}`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

import regex
from jsonschema import FormatChecker, ValidationError, validators

from surefoot.records.base import Json, JsonObject

FORMATS = FormatChecker(formats=())
"""For checking a schema itself."""


@FORMATS.checks("regex", raises=regex.error)
def _is_pattern(value: object) -> bool:
    return not isinstance(value, str) or bool(regex.compile(value))


@cache
def with_unicode_patterns(draft: Any) -> Any:
    def additional(validator: Any, rule: Json, value: Json, schema: JsonObject) -> Any:
        patterns = schema.get("patternProperties", ())
        keys = value if isinstance(value, dict) else ()
        matched = [key for key in keys if any(regex.search(each, key) for each in patterns)]
        known = {"properties": {*schema.get("properties", ()), *matched}}
        return draft.VALIDATORS["additionalProperties"](validator, rule, value, known)

    keywords = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": additional,
    }
    return validators.extend(draft, keywords)  # type: ignore[no-untyped-call]


def _pattern(validator: Any, pattern: str, value: Json, schema: JsonObject) -> Iterator[Any]:
    if isinstance(value, str) and not regex.search(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(
    validator: Any, rules: JsonObject, value: Json, schema: JsonObject
) -> Iterator[Any]:
    for key in value if isinstance(value, dict) else ():
        for pattern, rule in rules.items():
            if regex.search(pattern, key):
                yield from validator.descend(value[key], rule, path=key, schema_path=pattern)
