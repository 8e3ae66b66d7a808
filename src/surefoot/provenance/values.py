"""Finding one value inside another, for provenance and for `surefoot freeze`."""

from __future__ import annotations

import json
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache

from surefoot.records.base import Json, JsonObject, to_text, valid_text

Path = tuple[str | int, ...]
KEY = -1

_START = r"(?<!\w)(?!(?<=\d[.,])\d)"
_END = r"(?!\w|(?<=\d)[.,]\d)"
_WHOLE_START = _START + r"(?<!\w[-+./@])(?!(?<=[-.])\d)"
_WHOLE_END = _END + r"(?![-+./@]\w)"
_ESCAPES = (("\\\\", "\0"), ("\\n", "\n"), ("\\r", "\r"), ("\\t", "\t"), ('\\"', '"'), ("\0", "\\"))
_LONGEST_PATTERN = 100
_PIECE = 200_000
_SHORT_TEXT = 5_000
_WORD = re.compile(r"\w+")
_WORTH_AN_INDEX = 200


def parts(value: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """The value and everything in it, each with the keys and indices that lead there."""
    yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from parts(item, (*path, key))


def leaves(value: Json) -> Iterator[tuple[Path, Json]]:
    return (part for part in parts(value) if not isinstance(part[1], dict | list))


def entries(args: JsonObject) -> Iterator[tuple[Path, Json]]:
    """Each value in a call's arguments, and each key within them, whose path ends in `KEY`."""
    for path, value in parts(args):
        if len(path) > 1 and isinstance(path[-1], str):
            yield (*path, KEY), path[-1]
        if not isinstance(value, dict | list | None):
            yield path, value


def dotted(path: Path) -> str:
    return f"{dotted(path[:-1])} (key)" if path[-1] == KEY else ".".join(map(str, path))


def searchable(value: Json) -> str:
    """A text in which each string of the value stands as it is, and apart from the others."""
    if isinstance(value, str) and value.startswith(("{", "[")) and "\\" in value:
        with suppress(ValueError, RecursionError):
            value = json.loads(value, parse_float=str)
    if isinstance(value, str):
        return value
    text = valid_text(json.dumps(value, ensure_ascii=False))
    for escape, character in _ESCAPES if "\\" in text else ():
        text = text.replace(escape, character)
    return text


def mentions(text: str, value: Json, *, whole: bool = False) -> str | None:
    """The value as the text spells it, if it stands there by itself.

    17 is in "order 17." and in "17.00", but not in "17.5". With `whole` it is not in "A-17" or
    "-17" either, and bo@x.no is not in "jim.bo@x.no".
    """
    word, zeros = _spelling(value)
    if not word.strip():
        return None
    if len(text) <= _SHORT_TEXT:
        return _in_short_text(text, word, *_edges(zeros, whole))
    for at in range(0, len(text), _PIECE):
        if at:
            time.sleep(0)  # A search holds the GIL, which other runs need.
        stop = at + _PIECE + len(word)
        if text.find(word, at, stop) < 0:
            continue
        start, end = _patterns(word[: _LONGEST_PATTERN + 1], zeros, whole)
        while hit := start.search(text, at, stop):
            at = hit.start()
            if text.startswith(word, at) and (rest := end.match(text, at + len(word))):
                return text[at : rest.end()]
            at += 1
    return None


def _in_short_text(
    text: str, word: str, start: re.Pattern[str], end: re.Pattern[str]
) -> str | None:
    """To compile a pattern for the word would take longer than to try each place."""
    at = -1
    while (at := text.find(word, at + 1)) >= 0:
        if start.match(text, at) and (rest := end.match(text, at + len(word))):
            return text[at : rest.end()]
    return None


def spelled(value: Json) -> str:
    """What is in every text that `mentions` the value."""
    return _spelling(value)[0]


def screen(value: Json) -> Callable[[str], bool]:
    """A quick test, which every text that `mentions` the value passes."""
    word = spelled(value)
    return lambda text: len(text) > _PIECE or word in text


class WordIndex:
    """Finds many values in the same texts, in time that does not grow with their product."""

    def __init__(self, texts: Sequence[str], values: Iterable[Json]) -> None:
        self._texts = texts
        words = {word for value in values for word in _WORD.findall(_spelling(value)[0])}
        self._words = words if len(words) > _WORTH_AN_INDEX else set()
        self._places: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for number, text in enumerate(texts if self._words else ()):
            for found in _WORD.finditer(text):
                if found[0] in words:
                    self._places[found[0]].append((number, found.start()))

    def holders(self, value: Json) -> set[int] | None:
        """The numbers of the texts that mention it whole. `None` if it is not indexed."""
        spelled, zeros = _spelling(value)
        # Zeros may follow a number's last word.
        words = list(_WORD.finditer(spelled))[: 1 if zeros else None]
        if not (indexed := [word for word in words if word[0] in self._words]):
            return None
        rarest = min(indexed, key=lambda word: len(self._places[word[0]]))
        start, end, found = re.compile(_WHOLE_START), re.compile(zeros + _WHOLE_END), set[int]()
        for number, at in self._places[rarest[0]]:
            text, at = self._texts[number], at - rarest.start()
            if (
                number not in found
                and at >= 0
                and text.startswith(spelled, at)
                and start.match(text, at)
                and end.match(text, at + len(spelled))
            ):
                found.add(number)
        return found


def standing_alone(*words: str) -> str:
    """A pattern whose one group is any of the words, where it is no part of a word or number."""
    return f"{_START}({'|'.join(map(re.escape, words))}){_END}"


def _spelling(value: Json) -> tuple[str, str]:
    """The value's text, and a pattern for the zeros that may follow it if it is a number."""
    if isinstance(value, str):
        return value, ""
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return to_text(value), ""
    integer, _, fraction = f"{Decimal(str(value)):f}".partition(".")
    fraction = fraction.rstrip("0")
    return (f"{integer}.{fraction}", "0*") if fraction else (integer, r"(?:\.0+)?")


@cache
def _edges(zeros: str, whole: bool) -> tuple[re.Pattern[str], re.Pattern[str]]:
    start, end = (_WHOLE_START, _WHOLE_END) if whole else (_START, _END)
    return re.compile(start), re.compile(zeros + end)


@lru_cache(maxsize=1024)
def _patterns(head: str, zeros: str, whole: bool) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """For a word that begins with `head`: where it may start, and how it must end."""
    start, end = (each.pattern for each in _edges(zeros, whole))
    # With the text first and the lookbehind after it, `re` skips from one occurrence to the next.
    word = f"{re.escape(head)}(?<={start}{re.escape(head)})"
    return re.compile(word if len(head) > _LONGEST_PATTERN else word + end), re.compile(end)
