"""Who may use the console, and from where."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request

from surefoot.console.rights import Groups, Right, Tokens
from surefoot.errors import UsageError
from surefoot.proxies import Proxies

_DOING = {"view": "use this console", "decide": "decide requests", "operate": "operate runs"}
_HOST = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d+)?", re.ASCII)


@dataclass(frozen=True)
class Visitor:
    name: str | None
    """The person whom a trusted proxy names, or `None` for the holder of a token."""
    rights: frozenset[Right]

    def needs(self, right: Right) -> None:
        if right not in self.rights:
            raise HTTPException(403, f"You may not {_DOING[right]}. Ask whoever runs the console.")

    def acting_as(self, given: str | None, verb: str) -> str:
        """The name that goes on record."""
        if self.name and given not in (None, self.name):
            raise HTTPException(403, f"You are signed in as {self.name}, and act under that name.")
        if not (name := self.name or (given or "").strip()):
            raise UsageError(f"Say who {verb}, in `by`.")
        return name


class Access:
    def __init__(
        self,
        tokens: Tokens,
        proxies: Sequence[str],
        user_header: str,
        groups: Groups,
        hosts: Sequence[str],
    ) -> None:
        if groups and not proxies:
            raise UsageError("Groups come from a proxy that signs people in. Add --trust-proxy.")
        self._proxies = Proxies(proxies)
        self._tokens, self._groups = tokens, groups
        self._user_header = user_header
        self._hosts = {"localhost", *map(_given_host, hosts)}

    def check_host(self, request: Request) -> None:
        """A page elsewhere can point a name of its own at this address, but not an address."""
        name = _host(request.headers.get("host", ""))
        if not (name and (name in self._hosts or _is_address(name))):
            raise HTTPException(
                421, "The console does not go by this name. Start it with --allow-host NAME."
            )

    def check_origin(self, request: Request) -> None:
        """A proxy's cookie also goes with the requests that other sites make a browser send."""
        site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
        if site:
            own = site in ("same-origin", "none")
        else:
            own = origin is None or origin.partition("://")[2] == request.headers["host"]
        if not own:
            raise HTTPException(403, "The console takes no requests from other sites.")

    def identify(self, request: Request) -> Visitor:
        by_proxy = self._proxies.include(request.client)
        names = _header(request, self._user_header) if by_proxy else []
        if len(names) > 1:
            raise HTTPException(403, f"The proxy must replace {self._user_header}, not add to it.")
        if names and names[0]:
            return Visitor(names[0], self._groups.rights(_header(request, self._groups.header)))
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if not self._tokens:
            raise HTTPException(403, "Open the console through your team's sign-in page.")
        if scheme.lower() == "bearer" and (rights := self._tokens.rights(offered)):
            return Visitor(None, rights)
        raise HTTPException(
            401, "Send the console's token as a bearer token.", {"WWW-Authenticate": "Bearer"}
        )


def _header(request: Request, name: str) -> list[str]:
    values = request.headers.getlist(name)
    return [value.encode("latin-1").decode(errors="replace").strip() for value in values]


def _host(authority: str) -> str | None:
    found = _HOST.fullmatch(authority.lower())
    return (found["v6"] or found["name"].rstrip(".")) if found else None


def _given_host(given: str) -> str:
    if _is_address(given):
        return given
    if name := _host(urlsplit(given).netloc if "://" in given else given):
        return name
    raise UsageError(f"{given!r} is not a host. Name each in full, such as console.example.com.")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
