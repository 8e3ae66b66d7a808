"""Looking a call's arguments up in what its run has seen."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from surefoot.provenance.values import KEY, Path, WordIndex, dotted, entries, mentions, parts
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
_SHORTEST_PIECE = 3
_AMOUNT = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]{2}")
_SEPARATORS = re.compile(r"[\W_]+")


class Tracer:
    def __init__(
        self, sources: Sequence[Source], *, tainted: bool, index: WordIndex | None = None
    ) -> None:
        """`index` is of the sources' texts."""
        self._sources, self._tainted, self._index = sources, tainted, index
        self._trusted: dict[tuple[str, int], bool] = {}
        self._arguments: dict[int, list[tuple[Json, str]]] = {}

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
        reformatted = given != value and _squashed(given) == _squashed(value)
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
        places = (each.place for each in self._sources if each.place)
        place = next((place for place in places if place.kind == "unknown"), None)
        return tuple(filter(None, (repeated, place)))

    def _find(self, value: Json, before: int, depth: int = 0) -> Iterator[Place]:
        wanted = Decimal(value) if isinstance(value, str) and _AMOUNT.fullmatch(value) else value
        writes: list[int] = []
        planted = vouched = False
        holders = self._index.holders(wanted) if self._index else None
        for index, source in enumerate(self._sources[:before]):
            if not (place := source.place):
                writes.append(index)
            elif place.kind == "edit":
                # Whoever mends a typo in a text does not vouch for all else that it says.
                if source.text == to_text(value):
                    vouched = True
                    yield place
            elif mentions(source.text, wanted, whole=True) if holders is None else index in holders:
                if place.kind in ("result", "child") and place.trusted and not vouched:
                    planted = planted or any(self._carries(at, value, depth) for at in writes)
                    writes.clear()
                    if planted or self._carries(index, value, depth):
                        place = place.model_copy(update={"trusted": False})
                elif (
                    not place.trusted and place.kind == "error" and self._overlapping(index, value)
                ):
                    continue
                vouched |= place.trusted
                yield place

    def _carries(self, index: int, value: Json, depth: int) -> bool:
        """Whether that call was given the value, in any spelling, in an untrusted argument."""
        return any(
            argument == value or not self._was_trusted(argument, index, depth + 1)
            for argument in self._overlapping(index, value)
        )

    def _overlapping(self, index: int, value: Json) -> list[Json]:
        """That call's arguments which hold the value, or which make up most of it together."""
        if index not in self._arguments:
            args = self._sources[index].args
            self._arguments[index] = [(each, _squashed(each)) for _, each in entries(args)]
        arguments, bare = self._arguments[index], _squashed(value)
        holders = [
            argument
            for argument, text in arguments
            if (bare in text if len(bare) >= _SHORTEST_ID else _holds(argument, value))
        ]
        pieces = [
            (a, text) for a, text in arguments if len(text) >= _SHORTEST_PIECE and text in bare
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
    if _squashed(argument) == _squashed(value):
        return True
    wanted = value.casefold() if isinstance(value, str) else value
    return bool(mentions(to_text(argument).casefold(), wanted))


def _squashed(value: Json) -> str:
    """Without case and punctuation."""
    return _SEPARATORS.sub("", to_text(value)).casefold()
