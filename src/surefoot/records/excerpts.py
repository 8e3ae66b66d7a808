"""Long texts, cut to what a prompt or a report has room for."""

from __future__ import annotations


def excerpt(text: str, limit: int) -> str:
    """The text if it has at most `limit` characters, else its head and tail and what is missing."""
    if len(text) <= limit:
        return text
    head, tail = limit - limit // 3, limit // 3
    gap = f"\n[{len(text) - limit:,} characters left out]\n"
    return text[:head] + gap + text[len(text) - tail :]
