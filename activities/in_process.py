"""Live objects passed from a run to its activities in the same process, outside the history.

A local activity always finds what it was handed. Any other may land on another worker, so for it
this is only a shortcut.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

_held: dict[Hashable, Any] = {}


@contextmanager
def sharing(key: Hashable, value: object) -> Iterator[None]:
    _held[key] = value
    try:
        yield
    finally:
        if _held.get(key) is value:
            del _held[key]


def shared(key: Hashable) -> Any:
    return _held.get(key)
