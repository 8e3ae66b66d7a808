"""Reading files and the JSON in them, and refusing what could be read in two ways."""

from __future__ import annotations

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Final, NoReturn

from surefoot.errors import UsageError
from surefoot.records.base import Json, JsonObject
from surefoot.text_files import decode_text

MAX_FILE_BYTES: Final = 1_000_000_000
_SPACE = re.compile(r"[\s\ufeff]*")

Placed = tuple[str, Json]
"""A value, behind the file and line that it comes from."""


def read_file(path: Path) -> str:
    try:
        with path.expanduser().open("rb") as file:
            zipped = file.peek(2).startswith(b"\x1f\x8b")
            data = (gzip.GzipFile(fileobj=file) if zipped else file).read(MAX_FILE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UsageError(f"{path} is a damaged gzip file. Compress it again.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"{path} holds more than {MAX_FILE_BYTES:,} bytes. Split it.")
    return decode_text(data, str(path))


def json_values(text: str, name: str) -> Iterator[Placed]:
    """Each value of a JSON file, of JSON Lines, or of several files joined."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_no_constant)
    end, line = 0, 1
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", end, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            at = text[error.pos : error.pos + 20].partition("\n")[0]
            raise UsageError(
                f"{name}, line {error.lineno}, is not JSON: {error.msg}, at {at!r}. JSON has no "
                "comments, and no comma before a closing bracket."
            ) from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{name}, line {line}: {error}.") from None
        yield f"{name}, line {line}", value
        line += text.count("\n", start, end)


def _object(pairs: list[tuple[str, Json]]) -> JsonObject:
    whole = dict(pairs)
    if len(whole) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {max(keys, key=keys.count)!r} is given twice. Keep one")
    return whole


def _no_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value. Use a number or null")
