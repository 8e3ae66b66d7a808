"""How an MCP server is reached. None of this is ever stored."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from surefoot.errors import UsageError
from surefoot.records.base import Json

_SECRET_NAME = re.compile("key|token|secret|passw|auth|credential|cookie", re.IGNORECASE)
_SHORTEST_SECRET = 6


@dataclass(frozen=True, kw_only=True)
class Address:
    name: str
    command: Sequence[str] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | os.PathLike[str] | None = None
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        for what, given in {"env": self.env, "headers": self.headers}.items():
            if not isinstance(given, Mapping):
                raise UsageError(f"MCP server {self.name}: {what}= takes a dict of strings.")
            for key, value in given.items():
                if not isinstance(value, str):
                    raise UsageError(f"MCP server {self.name}: {what}[{key!r}] must be a string.")
        for key, value in self.headers.items():
            # An HTTP library's own error would quote the value.
            if not re.fullmatch("[ -~]*", value) or value != value.strip():
                raise UsageError(
                    f"MCP server {self.name}: header {key} must be ASCII, with no line break and "
                    "no space at its ends."
                )

    def hide(self, said: Json, *, strictly: bool = False) -> Json:
        """What was said, without secrets, which servers and libraries like to quote.

        A variable or a header may be a harmless path that results need, so it counts as a secret
        only if it is named like one, or `strictly`.
        """
        url = urlsplit(self.url or "")
        named = [*self.env.items(), *self.headers.items(), *parse_qsl(url.query)]
        values = [value for name, value in named if strictly or _SECRET_NAME.search(name)]
        values += [value.rpartition(" ")[2] for value in values]
        for value in (self.url or "", *self.env.values(), *self.command):
            values += re.findall(r"://[^/:@]*:([^/]+)@", value)
        secrets = sorted({v for v in values if len(v) >= _SHORTEST_SECRET}, key=len, reverse=True)
        return _without(re.compile("|".join(map(re.escape, secrets))), said) if secrets else said


def _without(secrets: re.Pattern[str], said: Json) -> Json:
    match said:
        case str():
            return secrets.sub("[hidden]", said)
        case dict():
            return {_without(secrets, key): _without(secrets, item) for key, item in said.items()}
        case list():
            return [_without(secrets, item) for item in said]
        case _:
            return said
