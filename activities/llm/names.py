"""Tool names and call ids in the forms that every endpoint accepts."""

from __future__ import annotations

import re
from collections.abc import Sequence

from surefoot.records.base import digest, valid_text

PLAIN_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
SHORT_CALL_ID = re.compile(r"[A-Za-z0-9]{9}")
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def fresh_call_id(seed: str, taken: set[str]) -> str:
    """An id of both forms, which is the same whenever its arguments are."""
    while (seed := digest(seed)[:9]) in taken:
        pass
    return seed


class ToolNames:
    """The names of a call's tools, mapped both ways."""

    def __init__(self, names: Sequence[str]) -> None:
        self._outward = {name: name for name in names if _PLAIN_NAME.fullmatch(name)}
        self._inward = dict(self._outward)
        for name in names:
            self.outward(name)

    def outward(self, name: str) -> str:
        if name not in self._outward:
            alias = name
            if not _PLAIN_NAME.fullmatch(name):
                alias = re.sub(r"[^A-Za-z0-9_-]|^(?![A-Za-z_])", "_", name)
            while len(alias) > 64 or alias in self._inward or not alias.strip("_"):
                alias = f"{alias[:55]}_{digest(valid_text(alias + name))[:8]}"
            self._outward[name], self._inward[alias] = alias, name
        return self._outward[name]

    def inward(self, alias: str) -> str:
        return self._inward.get(alias, alias)
