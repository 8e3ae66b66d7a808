"""Reading text files as people save them."""

from __future__ import annotations

import json
from pathlib import Path

from surefoot.errors import UsageError


def decode_text(data: bytes, what: str) -> str:
    """By the rule of `json.loads`: UTF-8, or the UTF-16 that Windows PowerShell's `>` writes."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{what}, line {line}, is not UTF-8. Save it as UTF-8.") from None
    if "\0" in text:
        raise UsageError(f"{what} is not text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: str | Path) -> str:
    try:
        return decode_text(Path(path).expanduser().read_bytes(), str(path))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
