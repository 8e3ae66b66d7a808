"""Reading text files as people save them."""

from __future__ import annotations

import codecs
from pathlib import Path
from typing import TYPE_CHECKING

from surefoot.errors import UsageError

if TYPE_CHECKING:
    pass

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def decode_text(data: bytes, what: str) -> str:
    """UTF-8 or UTF-16, with or without a byte order mark, and with any kind of line end."""
    encoding = wide_encoding(data) or "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{what}, line {line}, is not UTF-8. Save it as UTF-8.") from None
    if "\0" in text:
        raise UsageError(f"{what} is not text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    even, odd = data[::2].count(0), data[1::2].count(0)
    if len(data) % 2 or abs(odd - even) <= len(data) // 8:
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def read_text(path: str | Path) -> str:
    try:
        return decode_text(Path(path).expanduser().read_bytes(), str(path))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
