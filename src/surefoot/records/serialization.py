"""How to write a pydantic value as JSON, so that its own type reads it back the same."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from pydantic import BaseModel


def reads_its_aliases(schema: object) -> bool:
    """Whether each field in a core schema is read under the name that it is written under."""
    return all(
        part.get("serialization_alias") == part.get("validation_alias") for part in _parts(schema)
    )


@lru_cache(maxsize=512)
def dump_options(model: type[BaseModel]) -> dict[str, Any] | None:
    """What `model_dump` needs, for a model that would misread or refuse its usual JSON."""
    parts = list(_parts(model.__pydantic_core_schema__))
    by_alias = reads_its_aliases(model.__pydantic_core_schema__)
    computes = any(part.get("computed_fields") for part in parts)
    refuses = computes and any(part.get("extra_fields_behavior") == "forbid" for part in parts)
    return None if by_alias and not refuses else {"by_alias": by_alias, "round_trip": refuses}


def has_generators(schema: object) -> bool:
    return any(part.get("type") == "generator" for part in _parts(schema))


def with_lists_for_generators(schema: Any) -> Any:
    if isinstance(schema, dict):
        copied = {key: with_lists_for_generators(part) for key, part in schema.items()}
        return copied | {"type": "list"} if schema.get("type") == "generator" else copied
    if type(schema) in (list, tuple):
        return type(schema)(map(with_lists_for_generators, schema))
    return schema


def _parts(schema: object) -> Iterator[dict[Any, Any]]:
    if isinstance(schema, dict):
        yield schema
    if isinstance(schema, dict | list | tuple):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from _parts(part)
