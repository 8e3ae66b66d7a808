"""Reading an audit trail's exports, and keys, as people save them."""

from __future__ import annotations

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from surefoot.approvals.verification import SignedRow, TrustedKeys
from surefoot.definitions.public_keys import public_key
from surefoot.errors import UsageError
from surefoot.insights.audit_csv import JSON_COLUMNS
from surefoot.insights.files import MAX_FILE_BYTES, Placed, json_values, read_file
from surefoot.records.base import Json
from surefoot.records.validation_errors import explain

_NEEDED = set(SignedRow.model_fields)
_DELIMITERS = ",;\t|"

_APOSTROPHE = re.compile(r"(^|(?<=[;\t\n]))'")
_KEY_LINE = re.compile(r"(.*?)[\s:=,;]*(ssh-ed25519\s+\S+)\s*(.*)")


def read_rows(path: Path) -> Iterator[tuple[str, SignedRow]]:
    """Each row of an export in either format, behind the file and line that it comes from."""
    text = read_file(path)
    for place, value in (_json_rows if _is_json(text) else _csv_rows)(text, str(path)):
        try:
            yield place, SignedRow.model_validate(value)
        except ValidationError as error:
            raise UsageError(
                f"{place}, is not a row of `surefoot audit`: {explain(error)}."
            ) from None


def _is_json(text: str) -> bool:
    """An export of no rows is an empty file."""
    return text.lstrip()[:1] in ("{", "[", "")


def _json_rows(text: str, name: str) -> Iterator[Placed]:
    for place, value in json_values(text, name):
        if isinstance(value, list):
            yield from ((f"{place}, item {n}", item) for n, item in enumerate(value, 1))
        else:
            yield place, value


def _csv_rows(text: str, name: str) -> Iterator[Placed]:
    csv.field_size_limit(MAX_FILE_BYTES)
    lines, header = csv.reader(io.StringIO(text), delimiter=_delimiter(text, name)), None
    for cells in lines:
        place = f"{name}, line {lines.line_num}"
        if _NEEDED.issubset(names := _column_names(cells)):
            if twice := [each for each in _NEEDED if names.count(each) > 1]:
                raise UsageError(f"{place}, has the column {min(twice)} twice. Keep one.")
            header = names
        elif header and any(map(str.strip, cells)):
            named = zip(header, cells, strict=False)
            yield place, {k: _value(k, cell.strip(), place) for k, cell in named if k in _NEEDED}


def _delimiter(text: str, name: str) -> str:
    """The one that makes a header of one of the first lines. A title may stand above it."""
    for line in text[:100_000].split("\n"):
        for delimiter in _DELIMITERS:
            if _NEEDED.issubset(_column_names(next(csv.reader([line], delimiter=delimiter), []))):
                return delimiter
    raise UsageError(
        f"{name} is not an export of `surefoot audit`. That is JSON Lines, or CSV whose header "
        f"has the columns {', '.join(SignedRow.model_fields)}."
    )


def _column_names(cells: list[str]) -> list[str]:
    return ["_".join(re.findall(r"[^\W_]+", cell.lower())) for cell in cells]


def _value(column: str, cell: str, place: str) -> Json:
    if column not in JSON_COLUMNS:
        return _APOSTROPHE.sub("", cell) or None
    try:
        ((_, value),) = json_values(cell, column)
    except (UsageError, ValueError):
        raise UsageError(
            f"{place}: {column} is not the JSON that was exported. A spreadsheet may have cut it "
            "short. Verify the original export."
        ) from None
    return value


def read_keys(path: Path) -> TrustedKeys:
    """From lines of `NAME KEY`, `.pub` files whose comments are the names, or a JSON object."""
    text, keys = read_file(path), defaultdict[str, list[str]](list)
    for place, name, key in (_json_keys if _is_json(text) else _key_lines)(text, str(path)):
        public_key(key, f"{name} ({place})")
        keys[name].append(key)
    if not keys:
        raise UsageError(f"{path} has no keys. Write one on each line: NAME ssh-ed25519 AAAA...")
    return dict(keys)


def _json_keys(text: str, name: str) -> Iterator[tuple[str, str, str]]:
    for place, value in json_values(text, name):
        if not isinstance(value, dict):
            raise UsageError(f'{place}, is not an object like {{"ana": "ssh-ed25519 AAAA..."}}.')
        yield from ((place, owner, key) for owner, key in value.items())


def _key_lines(text: str, name: str) -> Iterator[tuple[str, str, str]]:
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith("#"):
            place, found = f"{name}, line {number}", _KEY_LINE.fullmatch(line)
            if not (found and (owner := found[1] or found[3])):
                raise UsageError(f"{place}, is not a name and a key: NAME ssh-ed25519 AAAA...")
            yield place, owner, found[2]
