"""Checking a tool's `grounded` paths. A misspelt one would guard nothing."""

from __future__ import annotations

from surefoot.definitions.shapes import Shape
from surefoot.errors import UsageError
from surefoot.records.base import Json, JsonObject


def checked_paths(tool: str, paths: object, arguments: Shape) -> tuple[str, ...]:
    if not isinstance(paths, list | tuple) or not all(isinstance(path, str) for path in paths):
        raise UsageError(f'Tool {tool}: grounded= takes a list of arguments, such as ["account"].')
    for path in paths:
        schema = arguments.dumped_schema
        schemas: list[Json] = [schema]
        for key in path.split("."):
            fields = _fields(schemas, schema)
            if not (schemas := [inner for name, inner in fields if name == key]):
                known = ", ".join(dict.fromkeys(name for name, _ in fields))
                fix = f"Choose from: {known}" if known else "End the path before it"
                raise UsageError(f"Tool {tool} has no `{key}` for grounded=[{path!r}]. {fix}.")
    return tuple(paths)


def _fields(schemas: list[Json], root: JsonObject) -> list[tuple[str, Json]]:
    """The properties of these schemas, through references, unions and lists."""
    todo, followed, fields = list(schemas), set(), list[tuple[str, Json]]()
    for schema in todo:
        if isinstance(schema, list):
            todo += schema
        elif isinstance(schema, dict):
            fields += schema.get("properties", {}).items()
            todo += map(schema.get, ("items", "prefixItems", "anyOf", "oneOf", "allOf"))
            if (reference := schema.get("$ref")) and reference not in followed:
                followed.add(reference)
                target = root
                for key in reference.split("/")[1:]:
                    target = target.get(key, {})
                todo.append(target)
    return fields
