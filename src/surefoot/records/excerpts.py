"""Text that is too long for a model."""

from __future__ import annotations


def excerpt(text: str, limit: int, *, hint: str = "") -> str:
    """The text, or else its head and tail, of `limit` characters together, around a notice."""
    if len(text) <= limit:
        return text
    head = limit * 2 // 3
    tail = len(text) - (limit - head)
    notice = f"characters {head} to {tail} of {len(text)} are left out"
    return f"{text[:head]}\n[... {notice}{hint and '. '}{hint} ...]\n{text[tail:]}"
