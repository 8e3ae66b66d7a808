"""What an author wrote for the model, in docstrings and in annotations."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import docstring_parser
from docstring_parser import DocstringStyle, ParseError
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typing_extensions import Doc

from surefoot.definitions.shapes import WithoutFieldTitles
from surefoot.records.base import JsonObject

_INDENTED = r"(?:\n*^[ \t]+.*\n)*"
_ARGUMENT_SECTIONS = {
    DocstringStyle.GOOGLE: rf"^(?:Args|Arguments|Parameters|Params): *\n{_INDENTED}",
    DocstringStyle.NUMPYDOC: (
        rf"^(?:Args|Arguments|Parameters|Params)\n-+\n(?:\n*^[\w*, ]+(?::.*)?\n(?!-){_INDENTED})*"
    ),
    DocstringStyle.REST: rf"(?:^:(?:param|parameter|arg|argument|keyword|type) .*\n{_INDENTED})+",
    DocstringStyle.EPYDOC: rf"(?:^@(?:param|keyword|type) .*\n{_INDENTED})+",
}


def read_docstring(text: str, parameters: Collection[str]) -> tuple[str, dict[str, str]]:
    """The docstring without what it says of the parameters, and that by their names.

    The parser gets only the sections about arguments, because it drops what it does not know.
    """
    text += "\n"
    described: dict[str, str] = {}
    for style, pattern in _ARGUMENT_SECTIONS.items():
        for section in re.findall(rf"{pattern}\n*", text, re.MULTILINE):
            with suppress(ParseError):
                entries = docstring_parser.parse(f"\n{section}", style).params
                if said := {e.arg_name: e.description for e in entries if e.description}:
                    described |= said
                    others = "".join(
                        f"{k}: {v}\n\n" for k, v in said.items() if k not in parameters
                    )
                    text = text.replace(section, others, 1)
    return text.strip(), described


class WithNotes(WithoutFieldTitles):
    """Describes each field of a model, a dataclass or a `TypedDict` by its notes too."""

    def model_schema(self, schema: Any) -> JsonObject:
        return _with_notes(super().model_schema(schema), schema["cls"])

    def dataclass_schema(self, schema: Any) -> JsonObject:
        return _with_notes(super().dataclass_schema(schema), schema["cls"])

    def typed_dict_schema(self, schema: Any) -> JsonObject:
        return _with_notes(super().typed_dict_schema(schema), schema.get("cls", dict))


def _with_notes(schema: JsonObject, kind: type) -> JsonObject:
    for name, field in _fields(kind).items():
        key = field.validation_alias if isinstance(field.validation_alias, str) else name
        notes = list(_notes(field.rebuild_annotation()))
        if notes and (described := schema.get("properties", {}).get(key)) is not None:
            said = filter(None, [described.get("description"), *notes])
            described["description"] = "\n".join(dict.fromkeys(said))
    return schema


def _fields(kind: type) -> dict[str, FieldInfo]:
    if issubclass(kind, BaseModel):
        return kind.model_fields
    try:
        hints = get_type_hints(kind, include_extras=True)
    except NameError:
        return {}
    return {name: FieldInfo.from_annotation(hint) for name, hint in hints.items()}


def _notes(hint: Any) -> Iterator[str]:
    """The text in each `Annotated[T, "text"]` of a hint, which pydantic ignores."""
    parts = get_args(hint)
    if get_origin(hint) is Annotated:
        for note in parts[1:]:
            if isinstance(note, str | Doc):
                yield note if isinstance(note, str) else note.documentation
    for part in parts:
        yield from _notes(part)
