"""A result that has both structured content and text.

What the text adds is stored under a key of its own, so that a model reads both, also in a fork or
a page at a time. Code gets the structured content as the server sent it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from surefoot.definitions.shapes import TypeShape
from surefoot.records.base import Json, parse_json

_TEXT, _VALUE = "_text", "_value"


def with_text(structured: Json, texts: Sequence[str]) -> Json:
    # The standard asks for a copy as text. SDKs wrap what is no object, and split a list.
    wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
    inner = structured["result"] if wrapped else structured
    copies = ["", structured, inner, *(inner if isinstance(inner, list) else ())]
    added = [text for text in texts if not any(v in copies for v in (text, *parse_json(text)))]
    keys = structured.keys() if isinstance(structured, dict) else {_VALUE}
    if not added and _TEXT not in keys:
        return structured
    return ({_VALUE: structured} if keys & {_TEXT, _VALUE} else structured) | {
        _TEXT: "\n".join(added)
    }


class Structured(TypeShape):
    def __init__(self) -> None:
        super().__init__(Any)

    def restore(self, stored: Json) -> Any:
        if isinstance(stored, dict) and _TEXT in stored:
            stored = stored.get(_VALUE, {key: stored[key] for key in stored if key != _TEXT})
        return super().restore(stored)
