"""Where a value that a model wrote came from: the task, a result, or its own judgement."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from surefoot.insights.freezing.recipe import (
    Call,
    Named,
    Parameter,
    Part,
    Path,
    Recipe,
    Text,
    Value,
)
from surefoot.provenance.values import mentions, parts
from surefoot.records.base import Json, canonical, parse_json, to_text

_SMALL = 10
_ID = re.compile(r"([^\W_]*\d[^\W_]*)")


class Judged(Exception):
    """Nothing explains the value but that the model chose it."""


@dataclass(frozen=True)
class Slot:
    """Where a value goes."""

    owner: str
    name: str
    hint: Any = Any
    matters: bool = True
    """False for a read, whose settings may be kept as they were."""


class Origins:
    def __init__(self, recipe: Recipe, said: str) -> None:
        self._recipe, self._said = recipe, said
        self.known: list[Call] = []
        """The calls whose results the model had seen."""

    def of(self, value: Json, slot: Slot) -> Value:
        """Raises `Judged`, and then leaves no parameter and no guess behind."""
        recipe = self._recipe
        parameters, guesses = len(recipe.parameters), len(recipe.guesses)
        try:
            return self._of(value, slot)
        except Judged:
            del recipe.parameters[parameters:], recipe.guesses[guesses:]
            raise

    def places(self, value: Json) -> Iterator[Part]:
        """Wherever a known result holds this value, the latest result first."""
        wanted = canonical(value)
        for call in reversed(self.known):
            for path, part in _opened_parts(call.value):
                if type(part) is type(value) and part == value and canonical(part) == wanted:
                    yield Part(call, path)

    def _of(self, value: Json, slot: Slot) -> Value:
        if value in (None, "", [], {}):
            return value  # type: ignore[no-any-return]
        if found := self._from_task(value, slot) or self._from_result(value, slot):
            return found
        if isinstance(value, list):
            return [
                self._of(item, Slot(slot.owner, slot.name, Any, slot.matters)) for item in value
            ]
        if isinstance(value, dict):
            return {
                k: self._of(v, Slot(slot.owner, k, Any, slot.matters)) for k, v in value.items()
            }
        if isinstance(value, str) and (built := self._from_pieces(value, slot)):
            return built
        is_setting = not slot.matters and (not isinstance(value, str) or _is_choice(slot.hint))
        is_told = isinstance(value, str) and mentions(self._recipe.instructions, value)
        # Instructions that name one of a few choices most likely say when to pick it.
        if is_setting or (is_told and not _is_choice(slot.hint)):
            self._recipe.guess("{} of {} is always what it was.", slot.name, slot.owner)
            return value  # type: ignore[no-any-return]
        raise Judged

    def _from_task(self, value: Json, slot: Slot) -> Value:
        if isinstance(value, bool | list | dict):
            return None
        text = to_text(value)
        if text == self._recipe.wording:
            return Part(self._recipe.task)
        if not (text := mentions(self._said, value if isinstance(value, float) else text) or ""):
            return None
        parameter = next((p for p in self._recipe.parameters if p.value == text), None)
        if not parameter:
            hint = type(value) if slot.hint is Any else slot.hint
            parameter = Parameter(name=slot.name, value=text, hint=hint)
            self._recipe.parameters.append(parameter)
        elif parameter.name != slot.name:
            self._recipe.guess("{} of {} is {}: they were equal.", slot.name, slot.owner, parameter)
        is_number = parameter.hint in (int, float)
        return Text((Part(parameter),)) if isinstance(value, str) and is_number else Part(parameter)

    def _from_result(self, value: Json, slot: Slot) -> Part | None:
        by_chance = isinstance(value, bool) or (
            abs(value) <= _SMALL if isinstance(value, int | float) else len(to_text(value)) < 3
        )
        found = [
            part
            for part in self.places(value)
            if not _was_picked(part) and (likeness(part, slot.name) or not by_chance)
        ]
        if not found:
            return None
        best = max(found, key=lambda part: likeness(part, slot.name))
        about = (slot.name, slot.owner, best.of)
        if any(isinstance(key, int) for key in best.path):
            self._recipe.guess("{} of {} is from the first of a list in {}, which had one.", *about)
        elif len(found) > 1 or (isinstance(value, int | float) and likeness(best, slot.name) < 2):
            self._recipe.guess("{} of {} is copied from {}: they were equal.", *about)
        return best

    def _from_pieces(self, value: str, slot: Slot) -> Text | None:
        """A path, a URL or the like, with ids in it that are known."""
        pieces: list[str | Part] = []
        if len(value.split()) > 1 or len(split := _ID.split(value)) == 1 or not any(split[::2]):
            return None
        for index, piece in enumerate(split):
            inner = Slot(slot.owner, f"{slot.name}_id")
            found = index % 2 and (self._from_task(piece, inner) or self._from_result(piece, inner))
            if index % 2 and not found:
                return None
            pieces += found.pieces if isinstance(found, Text) else [found or piece]  # type: ignore[list-item]
        self._recipe.guess("{} of {} always has the form that it had.", slot.name, slot.owner)
        return Text(tuple(pieces))


def likeness(part: Part, name: str) -> int:
    """2 if the part's key is this name, 1 if the two share a word, and else 0."""
    key = next((key for key in reversed(part.path) if isinstance(key, str)), part.of.name)
    words = [set(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", each)) for each in (key, name)]
    return 2 if key == name else int(bool(words[0] & words[1]))


def value_at(value: Json, path: Path) -> Json:
    """Raises `LookupError` or `TypeError` if the path leads nowhere."""
    for key in path:
        value = parse_json(value)[0] if key is None else value[key]  # type: ignore[misc]
    return value


def lists_holding(origins: Origins, values: Sequence[Json]) -> Iterator[tuple[Part, Path]]:
    """Each known list with one item for each of the values, and where an item has its value."""
    wanted = sorted(map(canonical, values))
    for place in origins.places(values[0]):
        for depth in (i for i, key in enumerate(place.path) if isinstance(key, int)):
            items, inside = Part(place.of, place.path[:depth]), place.path[depth + 1 :]
            try:
                held = [value_at(item, inside) for item in value_at(items.of.value, items.path)]
            except (LookupError, TypeError):
                continue
            if sorted(map(canonical, held)) == wanted and not _was_picked(items):
                yield items, inside


def _opened_parts(result: Json) -> Iterator[tuple[Path, Json]]:
    yield from parts(result)
    if isinstance(result, str) and result.lstrip().startswith(("{", "[")):
        for opened in parse_json(result):
            yield from (((None, *path), part) for path, part in parts(opened))


def _was_picked(part: Part) -> bool:
    """One of several items, or what lies under a key that is itself data, took a choice."""
    holder: Named = part.of
    for depth, key in enumerate(part.path):
        if isinstance(key, int) and len(value_at(holder.value, part.path[:depth])) > 1:
            return True
        if isinstance(key, str) and re.search(r"\d\d|^\d", key):
            return True
    return False


def _is_choice(hint: Any) -> bool:
    return getattr(hint, "__name__", "") == "Literal" or hasattr(hint, "__members__")
