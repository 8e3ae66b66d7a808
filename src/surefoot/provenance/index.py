"""Which of many sources are worth a close look for a value. Every answer errs towards more."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate

from surefoot.provenance.values import entries, spelled
from surefoot.records.base import Json, to_text
from surefoot.records.provenance import Source

SHORTEST_PIECE = 3
_LONGEST_JOINED = 10_000
_SEPARATORS = re.compile(r"[\W_]+")


def squashed(value: Json) -> str:
    """Without case and punctuation."""
    return _SEPARATORS.sub("", to_text(value)).casefold()


class Index:
    """Of sources that no longer change. It gives their positions, in order."""

    def __init__(self, sources: Sequence[Source] = ()) -> None:
        self.sources = sources
        places = [(at, each.place, each.text) for at, each in enumerate(sources) if each.place]
        self._texts = _Texts((at, text) for at, _, text in places)
        self._edits = [at for at, place, _ in places if place.kind == "edit"]
        self.forgotten = [at for at, place, _ in places if place.kind == "unknown"]

    def texts(self, value: Json) -> list[int]:
        """Those that may mention the value, and all edits."""
        return sorted({*self._edits, *self._texts.holding(spelled(value))})

    def writes(self, value: Json) -> list[int]:
        """Those with an argument that may hold the value, or be a piece of it."""
        return self._writes.overlapping(value)

    @cached_property
    def _writes(self) -> _Writes:
        return _Writes(self.sources)


class _Writes:
    def __init__(self, sources: Sequence[Source]) -> None:
        texts = []
        self._pieces: dict[str, list[int]] = defaultdict(list)
        for at, source in enumerate(sources):
            for _, argument in () if source.place else entries(source.args):
                bare = squashed(argument)
                # Outside ASCII, folding the case first can give another text.
                texts += [(at, each) for each in {bare, squashed(to_text(argument).casefold())}]
                if len(bare) >= SHORTEST_PIECE:
                    self._pieces[bare].append(at)
        self._texts = _Texts(texts)
        self._lengths = set(map(len, self._pieces))

    def overlapping(self, value: Json) -> list[int]:
        bare = squashed(value)
        words = {bare, squashed(spelled(value).casefold())}
        found = {at for word in words for at in self._texts.holding(word)}
        if len(bare) * len(self._lengths) > len(self._pieces):
            pieces: Iterable[str] = (piece for piece in self._pieces if piece in bare)
        else:
            pieces = {bare[i : i + n] for n in self._lengths for i in range(len(bare) - n + 1)}
        return sorted(found.union(*(self._pieces.get(piece, ()) for piece in pieces)))


class _Texts:
    """Many short texts are searched as one."""

    def __init__(self, texts: Iterable[tuple[int, str]]) -> None:
        given = list(texts)
        short = [(at, text) for at, text in given if len(text) <= _LONGEST_JOINED]
        self._long = [at for at, text in given if len(text) > _LONGEST_JOINED]
        self._positions = [at for at, _ in short]
        self._starts = [0, *accumulate(len(text) + 1 for _, text in short)]
        self._joined = "".join(f"{text}\0" for _, text in short)

    def holding(self, word: str) -> Iterator[int]:
        yield from self._long
        start = 0
        while start < len(self._joined) and (hit := self._joined.find(word, start)) >= 0:
            number = bisect_right(self._starts, hit) - 1
            yield self._positions[number]
            start = self._starts[number + 1]
