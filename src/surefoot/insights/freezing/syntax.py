"""Python source: literals that hold any text safely, names, and a layout like ruff's."""

from __future__ import annotations

import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

WIDTH = 88
INDENT = "    "


@dataclass(frozen=True)
class Group:
    """Items in brackets: on one line if they fit, and else one to a line."""

    head: str
    items: Sequence[Code]
    tail: str
    commas: bool = True


@dataclass(frozen=True)
class Hole:
    """An expression in an f-string."""

    code: str


@dataclass(frozen=True)
class String:
    pieces: Sequence[str | Hole]
    head: str = ""


Code: TypeAlias = str | Group | String


@dataclass(frozen=True)
class Indented:
    """The body of the statement before it."""

    code: Code


Statement: TypeAlias = Code | Indented


def prefixed(prefix: str, code: Code) -> Code:
    return prefix + code if isinstance(code, str) else replace(code, head=prefix + code.head)


def flat(code: Code) -> str:
    if isinstance(code, Group):
        return code.head + (", " if code.commas else " ").join(map(flat, code.items)) + code.tail
    return code if isinstance(code, str) else code.head + _literal(code.pieces)


def lines(code: Statement, depth: int = 0, end: str = "") -> list[str]:
    if isinstance(code, Indented):
        return lines(code.code, depth + 1, end)
    margin = INDENT * depth
    if len(whole := margin + flat(code) + end) <= WIDTH or isinstance(code, str):
        return [whole]
    if isinstance(code, Group):
        inner = [x for item in code.items for x in lines(item, depth + 1, "," * code.commas)]
        return [margin + code.head, *inner, margin + code.tail + end]
    inside = margin + INDENT * bool(code.head)
    rows = [inside + _literal(row) for row in _rows(code.pieces, WIDTH - len(inside) - 1)]
    if code.head:
        return [f"{margin}{code.head}(", *rows, f"{margin}){end}"]
    return [*rows[:-1], rows[-1] + end]


def _rows(pieces: Sequence[str | Hole], width: int) -> list[list[str | Hole]]:
    words = [
        word
        for piece in pieces
        for word in (
            re.findall(r"\S{1,40} *\n{0,2}|\s", piece) if isinstance(piece, str) else [piece]
        )
    ]
    rows: list[list[str | Hole]] = [[]]
    for word in words:
        last = rows[-1][-1] if rows[-1] else None
        ends_a_line = isinstance(last, str) and last.endswith("\n") and word != "\n"
        if last is not None and (ends_a_line or len(_literal([*rows[-1], word])) > width):
            rows.append([])
        rows[-1].append(word)
    return rows


def _literal(pieces: Sequence[str | Hole]) -> str:
    words = "".join(piece for piece in pieces if isinstance(piece, str))
    quote = "'" if words.count('"') > words.count("'") else '"'
    formatted = any(isinstance(piece, Hole) for piece in pieces)
    escapes = {"\\": "\\\\", quote: f"\\{quote}"} | ({"{": "{{", "}": "}}"} if formatted else {})

    def spelt(piece: str | Hole) -> str:
        if isinstance(piece, Hole):
            return f"{{{piece.code}}}"
        return "".join(escapes.get(c) or (c if c.isprintable() else ascii(c)[1:-1]) for c in piece)

    return f"{'f' * formatted}{quote}{''.join(map(spelt, pieces))}{quote}"


def is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def identifier(words: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", words)
    name = "_".join(re.findall(r"[a-z0-9]+", spaced.lower()))[:40].rstrip("_") or "value"
    return name if name[0].isalpha() and len(name) > 1 else f"value_{name}"


class Names:
    """The names of one module or class. None hides another."""

    def __init__(self, *reserved: str) -> None:
        self._taken = {*reserved, *keyword.kwlist}

    def take(self, name: str) -> str:
        free, number = name, 1
        while free in self._taken:
            number += 1
            free = f"{name}{'' if name[0].isupper() else '_'}{number}"
        self._taken.add(free)
        return free
