"""JSON Schemas in the forms that endpoints accept."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import lru_cache

from pydantic_core import to_json

from surefoot.activities.llm import lenient_json
from surefoot.records.base import Json, JsonObject, to_text

_HOLD_NAMED = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_HOLD_SCHEMAS = {
    *("items", "prefixItems", "contains", "additionalProperties", "propertyNames"),
    *("anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
}
_NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "enum", "not")
_STRICT_KEYWORDS = {
    *("type", "title", "description", "enum", "const", "anyOf", "$ref", "$defs"),
    *("properties", "required", "additionalProperties", "items"),
}
_MOST_INLINED = 200


def portable(schema: JsonObject, *, plain: bool = False) -> JsonObject:
    """The same schema, spelling out what some endpoints will not assume. Do not change it.

    `plain` also does away with references and with alternatives at the top. What cannot be said
    without them is loosened, never narrowed: replies are checked against the original.
    """
    return _portable(to_json(schema), plain)


@lru_cache(maxsize=2_048)
def _portable(source: bytes, plain: bool) -> JsonObject:
    schema: JsonObject = json.loads(source)
    if "$ref" in schema:
        schema = _target(schema, schema["$ref"]) | _without(schema, "$ref")
    if plain:
        schema = _inlined(schema)
        if rules := {key: schema[key] for key in _NOT_AT_THE_TOP if key in schema}:
            note = f"{schema.get('description', '')} Must also meet: {to_text(rules)}"
            schema = _without(schema, *rules) | {"description": note.strip()}
    return _spelled_out({"type": "object"} | schema)


def _spelled_out(schema: JsonObject) -> JsonObject:
    schema = _with_children(schema, _spelled_out)
    if _may_be(schema, "object"):
        schema.setdefault("properties", {})
    if _may_be(schema, "array"):
        schema.setdefault("items", {})
    return schema


def _inlined(root: JsonObject) -> JsonObject:
    budget = iter(range(_MOST_INLINED))

    def inline(schema: JsonObject, within: tuple[str, ...]) -> JsonObject:
        rest = _without(schema, "$ref", "$defs", "definitions", "$schema")
        if not isinstance(ref := schema.get("$ref"), str):
            return _with_children(rest, lambda child: inline(child, within))
        target = _target(root, ref)
        if ref in within or next(budget, None) is None:
            outline = {key: target[key] for key in ("type", "title") if key in target}
            return inline(outline | rest, within)
        return inline(target | rest, (*within, ref))

    return inline(root, ())


class _NotStrict(Exception):
    pass


def strict(schema: JsonObject) -> JsonObject | None:
    """The schema closed to unnamed properties, or `None` if strict mode would lose more."""
    try:
        return None if "anyOf" in schema else _closed(schema)
    except _NotStrict:
        return None


def _closed(schema: JsonObject) -> JsonObject:
    if schema.keys() - _STRICT_KEYWORDS or not schema.keys() & {"type", "anyOf", "$ref"}:
        raise _NotStrict
    if "$ref" in schema and len(schema) > 1:
        raise _NotStrict
    if _may_be(schema, "object"):
        named, required = lenient_json.fields(schema["properties"]), schema.get("required")
        optional = not isinstance(required, list) or any(name not in required for name in named)
        if not named or optional or schema.get("additionalProperties", False) is not False:
            raise _NotStrict
        schema = schema | {"additionalProperties": False}
    return _with_children(schema, _closed)


def _with_children(schema: JsonObject, change: Callable[[JsonObject], JsonObject]) -> JsonObject:
    """A copy with each subschema changed. A default or an example is data, and is left alone."""

    def each(value: Json) -> Json:
        if isinstance(value, list):
            return [each(item) for item in value]
        return change(value) if isinstance(value, dict) else value

    changed = dict(schema)
    for key, value in schema.items():
        if key in _HOLD_NAMED and isinstance(value, dict):
            changed[key] = {name: each(child) for name, child in value.items()}
        elif key in _HOLD_SCHEMAS:
            changed[key] = each(value)
    return changed


def _target(root: JsonObject, ref: str) -> JsonObject:
    found: Json = root if ref.startswith("#") else {}
    for step in ref.split("/")[1:]:
        name = step.replace("~1", "/").replace("~0", "~")
        found = found.get(name) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}


def _may_be(schema: JsonObject, kind: str) -> bool:
    given = schema.get("type")
    return given == kind or (isinstance(given, list) and kind in given)


def _without(schema: JsonObject, *keys: str) -> JsonObject:
    return {key: value for key, value in schema.items() if key not in keys}
