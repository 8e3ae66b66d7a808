"""Which parts of a value are trusted, as it passes between a run and its child."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from surefoot.provenance.tracing import Tracer
from surefoot.provenance.values import WordIndex, entries
from surefoot.records.base import Json, to_text
from surefoot.records.provenance import Source

_MOST_WORDS = 1_000_000
"""Shared equally between the values. Later words are not trusted."""
_MOST_WORDS_OF_ONE = 20_000
_LONGEST_PHRASE = 100
_WORD = re.compile(r"(?:-(?=\d))?\w+(?:[-+./@]\w+|(?<=\d),\d+)*")

_Part = tuple[Json, list[re.Match[str]]]


def trusted_parts(values: Sequence[Json], sources: Sequence[Source]) -> list[tuple[str, ...]]:
    """For each value, the numbers, texts and phrases in it that these sources would ground."""
    most = min(_MOST_WORDS // len(values), _MOST_WORDS_OF_ONE)
    wanted = (each for value in values for part in _parts(value, most) for each in _wanted(part))
    index = WordIndex([each.text for each in sources], wanted)
    trusts = Tracer(sources, tainted=True, index=index).trusts
    return [
        tuple(dict.fromkeys(text for part in _parts(value, most) for text in _kept(part, trusts)))
        for value in values
    ]


def _parts(value: Json, left: int) -> Iterator[_Part]:
    """Each key and value with its words, until `left` words have been given."""
    for _, each in entries({"": value}):
        words = list(islice(_WORD.finditer(each), left)) if isinstance(each, str) else []
        if (left := left - max(len(words), 1)) <= 0:
            yield None, words
            return
        yield each, words


def _wanted(part: _Part) -> list[Json]:
    whole, words = part
    return [word[0] for word in words] or [whole]


def _kept(part: _Part, trusts: Callable[[Json], bool]) -> Iterator[str]:
    whole, words = part
    # A trusted result may repeat an untrusted argument, so each word must pass by itself too.
    if whole is not None and all(trusts(word[0]) for word in words) and trusts(whole):
        yield to_text(whole)
        return
    phrase, start = "", 0
    for word in words:
        longer = word.string[start : word.end()] if word.end() - start <= _LONGEST_PHRASE else ""
        if phrase and longer and trusts(word[0]) and trusts(longer):
            phrase = longer
            continue
        if phrase:
            yield phrase
        phrase, start = word[0] if trusts(word[0]) else "", word.start()
    if phrase:
        yield phrase
