"""JSON Schemas, as far as an eval needs them: what can never fit one, and something that does."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from surefoot.records.base import Json, JsonObject

_DEEPEST = 12
_TYPES: dict[type, tuple[str, ...]] = {
    type(None): ("null",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    str: ("string",),
    list: ("array",),
    dict: ("object",),
}
_FORMATS = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "time": "00:00:00",
    "duration": "PT0S",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "uri": "https://example.com/",
    "email": "someone@example.com",
}
_WRITTEN = {"date": r"\d{4}-\d\d-\d\d", "date-time": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d.*"}


def misfits(
    value: Json, schema: Json, root: JsonObject | None = None, at: str = ""
) -> Iterator[str]:
    """Why no valid value can have this one as a part. Keys that it leaves out are no fault."""
    root = root or schema
    schema = _resolved(schema, root)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        faults = [list(misfits(value, option, root, at)) for option in options]
        yield from faults[0] if all(faults) else ()
        return
    types, shown = _types(schema), json.dumps(value, ensure_ascii=False)
    whole_number = isinstance(value, float) and value.is_integer()
    if types and not set(types) & set(_TYPES[int if whole_number else type(value)]):
        fix = ". Put it in quotes" if "string" in types else ""
        yield f"{at} is of the type {' or '.join(types)}, and {shown} is not{fix}"
    elif value not in (allowed := _allowed(schema) or [value]):
        yield f"{at} is one of {json.dumps(allowed, ensure_ascii=False)}, and not {shown}"
    elif isinstance(value, str) and (form := schema.get("format")) in _WRITTEN:
        if not re.fullmatch(_WRITTEN[form], value):
            yield f"{at} is a {form}, written like {_FORMATS[form]}, and not like {shown}"
    elif isinstance(value, list):
        for item in value:
            yield from misfits(item, schema.get("items"), root, f"an item of {at}")
    elif isinstance(value, dict):
        known = schema.get("properties", {})
        more = schema.get("additionalProperties", not known)
        for key, item in value.items():
            if key in known or more:
                yield from misfits(item, known.get(key, more), root, key)
            else:
                yield f"there is no {key!r} among: {', '.join(known) or '(none)'}"


def placeholder(
    schema: Json, args: JsonObject, root: JsonObject | None = None, depth: int = 0
) -> Json:
    """A plain value of the schema's type. A field takes the argument of its name, if that fits."""
    root = root or schema
    schema = _resolved(schema, root)
    if depth > _DEEPEST:
        return None
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return placeholder(options[0], args, root, depth + 1)
    if allowed := _allowed(schema):
        return allowed[0]
    match next(iter(_types(schema)), "string"):
        case "object":
            return {
                key: args[key]
                if key in args and not any(misfits(args[key], part, root))
                else placeholder(part, args, root, depth + 1)
                for key, part in schema.get("properties", {}).items()
                if key in schema.get("required", ()) or key in args
            }
        case "array":
            parts = schema.get("prefixItems") or [schema.get("items")] * schema.get("minItems", 0)
            return [placeholder(part, args, root, depth + 1) for part in parts]
        case "integer" | "number":
            return schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1)
        case "boolean":
            return True
        case "string":
            return _FORMATS.get(schema.get("format", ""), "ok")
    return None


def _resolved(schema: Json, root: JsonObject) -> JsonObject:
    if not isinstance(schema, dict):
        return {}
    if "$ref" not in schema:
        return schema
    found = root.get("$defs", {}).get(schema["$ref"].removeprefix("#/$defs/"))
    return found if isinstance(found, dict) else {}


def _types(schema: JsonObject) -> list[str]:
    given = schema.get("type", [])
    return [given] if isinstance(given, str) else list(given)


def _allowed(schema: JsonObject) -> list[Json]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))
