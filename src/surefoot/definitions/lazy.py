"""Lazy values, such as generators and cursors, which do their work only when they are read."""

from __future__ import annotations

import inspect
from collections import abc
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Annotated, Any, get_args, get_origin

from surefoot.errors import ToolError, UsageError
from surefoot.records.parts import has_json_form, with_leaves

MAX_ITEMS = 1_000_000
_MIDWAY = "The tool had already yielded a part of its result."

_STREAMS = (
    *(abc.Iterable, abc.Iterator, abc.Generator),
    *(abc.AsyncIterable, abc.AsyncIterator, abc.AsyncGenerator),
)


def consumed(value: Any) -> Any:
    """The value, with a list in place of each lazy part."""
    return with_leaves(value, _read)


async def settled(value: Any) -> Any:
    """`consumed`, for a value that may first have to be awaited or read with `async for`."""
    while inspect.isawaitable(value):
        value = await value
    if not isinstance(value, abc.AsyncIterable):
        return consumed(value)
    with _collecting() as items:
        async for item in value:
            items.append(item)
            _check_length(items)
    return consumed(items)


def consumed_hint(hint: Any) -> Any:
    """The type of a result of type `hint`, once it has been consumed."""
    origin, parts = get_origin(hint) or hint, get_args(hint) or (Any,)
    if origin is Annotated:
        return Annotated[consumed_hint(parts[0]), *parts[1:]]
    return list[parts[0]] if origin in _STREAMS else hint  # type: ignore[valid-type]


def _read(value: Any) -> Any:
    if not isinstance(value, abc.Iterator):
        # A future can be iterated too, which is how it is awaited.
        whole = isinstance(value, bytes | bytearray | abc.Awaitable)
        if whole or not isinstance(value, abc.Iterable) or has_json_form(value):
            return value
        if keys := getattr(value, "keys", None):
            # Iterating over a data frame or an XML element would give only a part of it.
            is_row = isinstance(value, abc.Mapping | abc.Sequence)
            return {key: value[key] for key in keys()} if is_row else value  # type: ignore[index]
    with _collecting() as items:
        items.extend(islice(value, MAX_ITEMS + 1))
    _check_length(items)
    return items


@contextmanager
def _collecting() -> Iterator[list[Any]]:
    items: list[Any] = []
    try:
        yield items
    except ToolError as error:
        if items:
            error.add_note(_MIDWAY)
        raise


def came_midway(error: ToolError) -> bool:
    """Such an error is no proof that nothing happened."""
    return _MIDWAY in getattr(error, "__notes__", ())


def _check_length(items: list[Any]) -> None:
    if len(items) > MAX_ITEMS:
        raise UsageError(f"The result has more than {MAX_ITEMS:,} items. Return a page at a time")
