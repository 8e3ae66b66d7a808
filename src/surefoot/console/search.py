"""Searching by words. Each must occur somewhere, in any case, and may be part of a longer one."""

from __future__ import annotations

from collections.abc import Sequence

from surefoot.provenance.values import parts
from surefoot.records.base import Json, to_text

_MOST_CHARACTERS = 200_000


def searchable(*values: Json) -> str:
    """Each word of the values once, and of their keys."""
    words: dict[str, None] = {}
    for path, value in parts(list(values)):
        if path and isinstance(key := path[-1], str):
            words.update(dict.fromkeys(key.casefold().split()))
        if not isinstance(value, dict | list | None):
            words.update(dict.fromkeys(to_text(value).casefold().split()))
    return " ".join(words)[:_MOST_CHARACTERS]


def words_of(query: str) -> list[str]:
    return query.casefold().split()


def mentions(words: Sequence[str], *texts: str) -> bool:
    return all(any(word in text for text in texts) for word in words)
