"""Finding one value inside another."""

from __future__ import annotations

import re
from collections.abc import Iterator

from surefoot.records.base import Json

Path = tuple[str | int, ...]


def parts(value: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """The value and everything in it, each with the keys and indices that lead there."""
    yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from parts(item, (*path, key))


def leaves(value: Json) -> Iterator[tuple[Path, Json]]:
    return (part for part in parts(value) if not isinstance(part[1], dict | list))


def mentions(text: str, word: str) -> bool:
    """Whether the word stands in the text by itself: 17 is in "order 17.", but not in "17.5"."""
    if not word.strip() or word not in text:
        return False
    return bool(re.search(standing_alone(word), text))


def standing_alone(*words: str) -> str:
    """A pattern whose one group is any of the words, where it is no part of a word or number."""
    return rf"(?<!\w)(?<!\d[.,])({'|'.join(map(re.escape, words))})(?!\w|[.,]\d)"
