"""A transcript as plain text, for a model that reads it and does not continue it."""

from __future__ import annotations

from collections.abc import Sequence

from surefoot.records.base import to_text
from surefoot.records.excerpts import excerpt
from surefoot.records.messages import Message

_SPEAKERS = {"tool": "result", "custom": "note"}


def transcript_text(messages: Sequence[Message], limit: int) -> str:
    """About `limit` characters at most. The longest messages are cut first."""
    entries = [entry for entry in map(_entry, messages) if entry]
    room, share = limit, limit
    for left, size in zip(range(len(entries), 0, -1), sorted(map(len, entries)), strict=True):
        if size > room // left:
            share = max(room // left, 200)
            break
        room -= size
    return excerpt("\n".join(excerpt(entry, share) for entry in entries), limit + limit // 4)


def _entry(message: Message) -> str:
    said = [message.content] if message.content or message.role == "tool" else []
    said += [f"attaches {file.name}" for file in message.files if message.role != "tool"]
    said += [f"calls {call.name}({to_text(call.args)})" for call in message.tool_calls]
    return f"[{_SPEAKERS.get(message.role, message.role)}] " + "\n".join(said) if said else ""
