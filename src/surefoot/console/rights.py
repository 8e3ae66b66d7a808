"""What a token, or a person's groups, allow."""

from __future__ import annotations

import hmac
import os
import re
import secrets
from collections.abc import Iterable, Sequence
from typing import Literal

from surefoot.errors import UsageError

Right = Literal["view", "decide", "operate"]

_TOKEN = re.compile(r"[!-~]{16,}")


class Tokens:
    """Every token lets its holder view. One that is set for two rights has both."""

    def __init__(
        self,
        token: str | None,
        view_token: str | None,
        operate_token: str | None,
        *,
        operate: bool,
        make_up: bool,
    ) -> None:
        token = _token(token, "SUREFOOT_CONSOLE_TOKEN")
        self.made_up = secrets.token_urlsafe(24) if make_up and not token else None
        token = token or self.made_up
        if operate and not token:
            raise UsageError("--operate is for a token. Behind a proxy, use --operators GROUP.")
        grants: list[tuple[str | None, Right]] = [
            (token, "decide"),
            (token if operate else None, "operate"),
            (_token(view_token, "SUREFOOT_CONSOLE_VIEW_TOKEN"), "view"),
            (_token(operate_token, "SUREFOOT_CONSOLE_OPERATE_TOKEN"), "operate"),
        ]
        self._grants = [(each.encode(), right) for each, right in grants if each]

    def __bool__(self) -> bool:
        return bool(self._grants)

    def rights(self, offered: str) -> frozenset[Right]:
        given = offered.encode()
        return _with_view(right for each, right in self._grants if hmac.compare_digest(given, each))


class Groups:
    """With no group named for a right, everyone may view and decide, and nobody may operate."""

    def __init__(
        self, header: str, viewers: Sequence[str], deciders: Sequence[str], operators: Sequence[str]
    ) -> None:
        if viewers and not deciders:
            raise UsageError("With --viewers alone, everyone could still decide. Add --deciders.")
        self.header = header
        self._allowed: dict[Right, set[str]] = {
            "view": _names(viewers),
            "decide": _names(deciders),
            "operate": _names(operators),
        }

    def __bool__(self) -> bool:
        return any(self._allowed.values())

    def rights(self, headers: Iterable[str]) -> frozenset[Right]:
        groups = {group.strip() for header in headers for group in header.split(",")}
        return _with_view(
            right
            for right, allowed in self._allowed.items()
            if (allowed & groups if allowed else right != "operate")
        )


def _with_view(rights: Iterable[Right]) -> frozenset[Right]:
    found = frozenset(rights)
    return found | {"view"} if found else found


def _names(groups: Sequence[str]) -> set[str]:
    if isinstance(groups, str):
        raise UsageError(f"Give groups as a list, such as [{groups!r}].")
    names = {group.strip() for group in groups}
    if any(not name or "," in name for name in names):
        raise UsageError("A group's name cannot be empty or hold a comma. Name each by itself.")
    return names


def _token(given: str | None, variable: str) -> str | None:
    token = given or os.environ.get(variable, "").strip()
    if token and not _TOKEN.fullmatch(token):
        raise UsageError(
            f"The console's token ({variable}) needs 16 or more ASCII characters, and no space. "
            "Make one with `openssl rand -hex 24`."
        )
    return token or None
