"""Each process lists a set in an order of its own. Arguments must be spelt alike in all."""

from __future__ import annotations

import dataclasses
import json
from collections import deque
from collections.abc import Mapping, Set
from typing import Any

from pydantic import BaseModel, RootModel


def with_sets_sorted(value: object, plain: Any) -> Any:
    """`plain`, the JSON form of `value`, with each list that stands for a set in sorted order."""
    if not isinstance(plain, list | dict):
        return plain
    if isinstance(value, RootModel):
        return with_sets_sorted(value.root, plain)
    if isinstance(plain, dict):
        fields = _fields(value, plain)
        return {key: with_sets_sorted(fields.get(key), item) for key, item in plain.items()}
    if not (isinstance(value, Set | list | tuple | deque) and len(value) == len(plain)):
        return plain
    items = list(map(with_sets_sorted, value, plain))
    return sorted(items, key=_rank) if isinstance(value, set | frozenset) else items


def _fields(value: object, plain: dict[str, Any]) -> Mapping[str, object]:
    """The parts of a value, by the keys of its JSON form."""
    if isinstance(value, BaseModel):
        declared = type(value).model_fields.items()
        aliased = {
            f.serialization_alias or name: getattr(value, name, None) for name, f in declared
        }
        return dict(value) | aliased
    if dataclasses.is_dataclass(value):
        value = {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
    if not isinstance(value, Mapping):
        return {}
    renamed = len(value) == len(plain) and value.keys() != plain.keys()
    return dict(zip(plain, value.values(), strict=True)) if renamed else value


def _rank(item: Any) -> tuple[float, str]:
    return item if isinstance(item, int | float) else 0, json.dumps(item, sort_keys=True)
