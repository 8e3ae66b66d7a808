"""Text for the Temporal UI, which reads Markdown."""

from __future__ import annotations

import re

from surefoot.records.base import visible

_MARKUP = re.compile(r"[][<>*`~&\\@\n]|://|www\.|(?<!\w)_|^\W", re.IGNORECASE)


def plain(text: str) -> str:
    """A summary. The UI reads it as Markdown in some places, and in others shows any backticks."""
    return code(text) if _MARKUP.search(text) else visible(text)


def code(text: str) -> str:
    """Text that the Temporal UI, which reads Markdown, shows as it is."""
    return f"`{visible(text).replace('`', 'ˋ')}`"
