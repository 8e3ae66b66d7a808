"""A recipe's values as expressions that a strict type checker takes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from types import NoneType
from typing import Any, get_args, get_origin

from surefoot.insights.freezing import hints
from surefoot.insights.freezing.hints import Imports
from surefoot.insights.freezing.recipe import Ask, Named, Part, Recipe, Step, Text, Value
from surefoot.insights.freezing.syntax import Code, Group, Hole, String, flat, is_name, prefixed
from surefoot.provenance.values import standing_alone


class Expressions:
    def __init__(self, recipe: Recipe, imports: Imports) -> None:
        self._imports = imports
        self._parameters = {parameter.value: parameter for parameter in recipe.parameters}
        self.names: dict[Named, str] = {}
        self.unchecked: list[Named] = []
        """Variables that have been reached into, and must first be shown not to be `None`."""
        self._checked: set[Named] = set()

    def of(self, value: Value, wanted: Any = Any) -> Code:
        """Where the types cannot be shown to agree, a cast leaves it to the tool's own check."""
        code, sure = self._typed(value, wanted)
        if sure:
            return code
        cast, anything = (self._imports.fixed("typing", name) for name in ("cast", "Any"))
        return Group(f"{cast}(", [anything, code], ")")

    def keywords(self, values: Mapping[str, Value], wanted: Mapping[str, Any]) -> list[Code]:
        named = [
            prefixed(f"{k}=", self.of(v, wanted.get(k, Any)))
            for k, v in values.items()
            if is_name(k)
        ]
        odd = {key: value for key, value in values.items() if not is_name(key)}
        return [*named, *([prefixed("**", self.of(odd))] if odd else [])]

    def part(self, part: Part) -> tuple[str, Any]:
        """The expression and its type."""
        code, hint, path = self.names[part.of], part.of.hint, list(part.path)
        if part.of.is_void:
            return "None", NoneType
        if isinstance(part.of, Ask) and part.of.fields and path:
            field = part.of.fields[str(path.pop(0))]
            code, hint = f"{code}.{self.names[field]}", field.hint
        elif isinstance(part.of, Step) and (path or part.of in self._checked):
            present = [each for each in hints.options(hint) if each is not NoneType]
            if len(present) == 1 and present != [hint]:
                (hint,) = present
                self.unchecked += [] if part.of in self._checked else [part.of]
                self._checked.add(part.of)
        for key in path:
            if key is None:
                text = code if hints.fits(hint, str) else f"str({code})"
                code, hint = f"{self._imports.module('json')}.loads({text})", Any
            elif isinstance(key, str) and key in (fields := hints.attributes(hint) or {}):
                code, hint = f"{code}.{key}", fields[key]
            else:
                if (inner := hints.inside(hint, key)) is None:
                    code, inner = self.as_json(code), Any
                code, hint = f"{code}[{flat(self.of(key))}]", inner
        return code, hint

    def as_json(self, code: str) -> str:
        return f"{self._imports.fixed('pydantic_core', 'to_jsonable_python')}({code})"

    def text(self, text: Text) -> Code:
        pieces: list[str | Hole] = []
        for piece in text.pieces:
            for each in self._with_parameters(piece) if isinstance(piece, str) else [piece]:
                pieces += [each] if isinstance(each, str) else [self._hole(each)]
        pieces = [piece for piece in pieces if piece != ""]
        holes = [piece.code for piece in pieces if isinstance(piece, Hole)]
        match text.pieces:
            case [Part(of=only, path=())] if only.hint is str or holes[0].startswith("_text("):
                return holes[0]
        if any(re.search("[\"'\\\\]", hole) for hole in holes):
            # Before Python 3.12, an f-string's expressions cannot hold its quotes.
            items = [f"str({p.code})" if isinstance(p, Hole) else String([p]) for p in pieces]
            return Group('"".join(', [Group("[", items, "]")], ")")
        return String(pieces)

    def _hole(self, part: Part) -> Hole:
        code, hint = self.part(part)
        whole_reply = isinstance(part.of, Ask) and part.of.fields and not part.path
        return Hole(code if hint in (str, int, float) and not whole_reply else f"_text({code})")

    def _with_parameters(self, words: str) -> list[str | Part]:
        if not self._parameters:
            return [words]
        pattern = standing_alone(*sorted(self._parameters, key=len, reverse=True))
        split = enumerate(re.split(pattern, words))
        return [Part(self._parameters[piece]) if index % 2 else piece for index, piece in split]

    def _typed(self, value: Value, wanted: Any) -> tuple[Code, bool]:
        match value:
            case Part(of=Ask(fields=fields), path=()) if fields:
                return self._typed(Text((value,)), wanted)
            case Part():
                code, hint = self.part(value)
                return code, hints.fits(hint, wanted)
            case Text():
                return self.text(value), hints.fits(str, wanted)
            case list():
                lists = (
                    each for each in hints.options(wanted) if (get_origin(each) or each) is list
                )
                found = next(lists, Any if wanted is Any else None)
                item = next(iter(get_args(found)), Any)
                return Group("[", [self.of(each, item) for each in value], "]"), found is not None
            case dict():
                return self._object(value, wanted)
        return String([value]) if isinstance(value, str) else repr(value), hints.holds(
            wanted, value
        )

    def _object(self, value: dict[str, Value], wanted: Any) -> tuple[Code, bool]:
        choices = [each for each in hints.options(wanted) if each is not NoneType]
        only = choices[0] if len(choices) == 1 else None
        fields = hints.attributes(only)
        if fields and value.keys() <= fields.keys() and (name := self._imports.hint(only)):
            return Group(f"{name}(", self.keywords(value, fields), ")"), True
        is_dict = only is Any or (get_origin(only) or only) is dict
        item = hints.inside(only, "") if is_dict else None
        entries = [
            prefixed(f"{flat(String([k]))}: ", self.of(v, item or Any)) for k, v in value.items()
        ]
        return Group("{", entries, "}"), item is not None
