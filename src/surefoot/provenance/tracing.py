"""Looking a call's arguments up in what its run has seen."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal

from surefoot.provenance.index import SHORTEST_PIECE, Index, squashed
from surefoot.provenance.values import (
    KEY,
    Path,
    WordIndex,
    dotted,
    entries,
    mentions,
    parts,
    screen,
)
from surefoot.records.base import Json, JsonObject, canonical, one_line, to_text
from surefoot.records.provenance import Place, Provenance, Source

MOST_VALUES = 100
"""That are traced in one call, besides its grounded ones."""
MOST_PLACES = 3
"""That are listed for one value: so many trusted ones, and so many others."""

_REPEATING = ("model", "error", "parent", "child")
_DEEPEST_ECHO = 4
# Shorter texts turn up inside others by chance.
_SHORTEST_ID = 6
_AMOUNT = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]{2}")


class _Squashed:
    """A call's arguments, each with its text without case and punctuation."""

    def __init__(self, call: Source) -> None:
        self._call = call  # So that no other object takes its id.
        self.values = [(each, squashed(each)) for _, each in entries(call.args)]
        self.joined = " ".join(text for _, text in self.values)
        self.pieces = [text for _, text in self.values if len(text) >= SHORTEST_PIECE]


Arguments = dict[int, _Squashed]
"""By the `id` of their source."""


class Tracer:
    def __init__(
        self,
        sources: Sequence[Source],
        *,
        tainted: bool,
        index: WordIndex | None = None,
        arguments: Arguments | None = None,
        indexed: tuple[int, Index] | None = None,
    ) -> None:
        """`index` is of the sources' texts. Tracers of the same sources may share `arguments`.

        `indexed` has more sources, and the position among `sources` at which they belong.
        """
        self._first, self._index = indexed or (0, Index())
        self._last = self._first + len(self._index.sources)
        self._sources = [*sources[: self._first], *self._index.sources, *sources[self._first :]]
        self._tainted, self._words = tainted, index
        self._trusted: dict[tuple[str, int], bool] = {}
        self._arguments = {} if arguments is None else arguments

    def trace(
        self,
        args: JsonObject,
        given: JsonObject,
        grounded: Sequence[str] = (),
        *,
        schema: Json = None,
    ) -> tuple[Provenance, list[str]]:
        """The provenance of validated arguments, and what is wrong with the `grounded` ones.

        `given` are the arguments as they came, and `schema` is that of the tool.
        """
        provenance: Provenance = {}
        problems, before = [], dict(entries(given))
        fields = {path[-1] for path, _ in parts(schema) if path[-2:-1] == ("properties",)}
        for path, value in entries(args):
            must = _is_under(path[:-2] if path[-1] == KEY else path, grounded)
            # The keys of a grounded dict are values too, as in {account: cents}.
            if path[-1] == KEY and (value in fields or not must):
                continue
            if must or len(provenance) < MOST_VALUES:
                provenance[dotted(path)] = places = self._places(value, before.get(path, value))
                if must and not any(place.trusted for place in places):
                    problems.append(_problem(dotted(path), value, places))
        return provenance, problems

    def trusts(self, value: Json) -> bool:
        """Whether the value appears in a trusted place."""
        return self._was_trusted(value, len(self._sources), 0)

    def _places(self, value: Json, given: Json) -> tuple[Place, ...]:
        # A validator that changes more than case and punctuation has made another value.
        reformatted = given != value and squashed(given) == squashed(value)
        found: dict[bool, dict[Place, None]] = {True: {}, False: {}}
        code = None if self._tainted else Place(kind="code", trusted=True)
        repeated: Place | None = None
        for spelling in (value, given) if reformatted else (value,):
            for place in self._find(spelling, len(self._sources)):
                if place.kind == "code":
                    code = place
                elif not place.trusted and place.kind in _REPEATING:
                    repeated = repeated or place
                elif len(found[place.trusted]) < MOST_PLACES:
                    found[place.trusted][place] = None
        trusted = list(found[True]) or ([code] if code else [])
        # Code and models mostly pass a value on, so they are named only if they began it.
        return (*trusted, *found[False]) or self._last_resort(repeated)

    def _last_resort(self, repeated: Place | None) -> tuple[Place, ...]:
        among = self._among(0, len(self._sources), lambda: self._index.forgotten)
        places = (self._sources[index].place for index in among)
        place = next((place for place in places if place and place.kind == "unknown"), None)
        return tuple(filter(None, (repeated, place)))

    def _find(self, value: Json, before: int, depth: int = 0) -> Iterator[Place]:
        wanted = Decimal(value) if isinstance(value, str) and _AMOUNT.fullmatch(value) else value
        planted = vouched = False
        unchecked = 0
        holders = self._words.holders(wanted) if self._words else None
        might_be_in = screen(wanted)

        def holds(index: int, text: str) -> bool:
            if holders is not None:
                return index in holders
            return might_be_in(text) and bool(mentions(text, wanted, whole=True))

        for index in self._among(0, before, lambda: self._index.texts(wanted)):
            source = self._sources[index]
            if not (place := source.place):
                continue
            if place.kind == "edit":
                # Whoever mends a typo in a text does not vouch for all else that it says.
                if source.text == to_text(value):
                    vouched = True
                    yield place
            elif holds(index, source.text):
                if place.kind in ("result", "child") and place.trusted and not vouched:
                    writes, unchecked = self._suspects(unchecked, index, value), index
                    planted = planted or any(self._carries(at, value, depth) for at in writes)
                    if planted or self._carries(index, value, depth):
                        place = place.model_copy(update={"trusted": False})
                elif (
                    not place.trusted and place.kind == "error" and self._overlapping(index, value)
                ):
                    continue
                vouched |= place.trusted
                yield place

    def _among(self, start: int, stop: int, look_up: Callable[[], list[int]]) -> Iterator[int]:
        """The positions in this range, but of the indexed ones only those that are looked up."""
        yield from range(start, min(stop, self._first))
        if max(start, self._first) < min(stop, self._last):
            yield from (at for each in look_up() if start <= (at := self._first + each) < stop)
        yield from range(max(start, self._last), stop)

    def _suspects(self, start: int, stop: int, value: Json) -> Iterator[int]:
        """The writes in this range, but for most that have nothing `_overlapping` the value."""
        bare = squashed(value)
        is_short, has = len(bare) < _SHORTEST_ID, bare.__contains__
        for index in self._among(start, stop, lambda: self._index.writes(value)):
            if self._sources[index].place:
                continue
            arguments = self._squashed_arguments(index)
            if is_short or bare in arguments.joined or any(map(has, arguments.pieces)):
                yield index

    def _squashed_arguments(self, index: int) -> _Squashed:
        call = self._sources[index]
        if id(call) not in self._arguments:
            self._arguments[id(call)] = _Squashed(call)
        return self._arguments[id(call)]

    def _carries(self, index: int, value: Json, depth: int) -> bool:
        """Whether that call was given the value, in any spelling, in an untrusted argument."""
        return any(
            argument == value or not self._was_trusted(argument, index, depth + 1)
            for argument in self._overlapping(index, value)
        )

    def _overlapping(self, index: int, value: Json) -> list[Json]:
        """That call's arguments which hold the value, or which make up most of it together."""
        arguments, bare = self._squashed_arguments(index).values, squashed(value)
        holders = [
            argument
            for argument, text in arguments
            if (bare in text if len(bare) >= _SHORTEST_ID else _holds(argument, value))
        ]
        pieces = [
            (a, text) for a, text in arguments if len(text) >= SHORTEST_PIECE and text in bare
        ]
        is_most = 2 * sum(len(text) for _, text in pieces) > len(bare)
        return holders + [argument for argument, _ in pieces if is_most]

    def _was_trusted(self, value: Json, before: int, depth: int) -> bool:
        key = (repr(value), before)
        if key not in self._trusted:
            places = self._find(value, before, depth) if depth <= _DEEPEST_ECHO else ()
            self._trusted[key] = any(place.trusted for place in places)
        return self._trusted[key]


def edited_values(before: JsonObject, edit: JsonObject, after: JsonObject) -> list[Json]:
    """What an edit brought in, once validated. What it only kept or moved is still the model's."""
    old = {to_text(value) for _, value in entries(before)}
    typed = {path for path, value in entries(edit) if to_text(value) not in old}
    return [value for path, value in entries(after) if path in typed]


def _is_under(path: Path, grounded: Sequence[str]) -> bool:
    """Also if the path stops short, as when a text stands where an object was to be."""
    keys = [key for key in path if isinstance(key, str)]
    return any(all(map(str.__eq__, keys, each.split("."))) for each in grounded)


def _problem(name: str, value: Json, places: Sequence[Place]) -> str:
    shown = f"{name}={one_line(canonical(value), 200)}"
    if known := [place.describe() for place in places if place.kind != "unknown"]:
        return f"{shown} appears only in what is not trusted: {', '.join(known)}."
    return f"{shown} appears nowhere in what this run {'still keeps' if places else 'has seen'}."


def _holds(argument: Json, value: Json) -> bool:
    if squashed(argument) == squashed(value):
        return True
    wanted = value.casefold() if isinstance(value, str) else value
    return bool(mentions(to_text(argument).casefold(), wanted))
