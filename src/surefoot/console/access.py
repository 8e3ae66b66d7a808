"""Who may use the console, and from where."""

from __future__ import annotations

import hmac
import ipaddress
import os
import re
import secrets
from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request

from surefoot.errors import UsageError
from surefoot.proxies import Proxies

_TOKEN = re.compile(r"[!-~]{16,}")
_HOST = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d+)?", re.ASCII)


class Access:
    def __init__(
        self, token: str | None, proxies: Sequence[str], user_header: str, hosts: Sequence[str]
    ) -> None:
        token = token or os.environ.get("SUREFOOT_CONSOLE_TOKEN", "").strip()
        if token and not _TOKEN.fullmatch(token):
            raise UsageError(
                "The console's token needs 16 or more ASCII characters, and no space. "
                "Make one with `openssl rand -hex 24`."
            )
        self._proxies = Proxies(proxies)
        self.made_up = None if token or proxies else secrets.token_urlsafe(24)
        self._token = token or self.made_up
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

    def identify(self, request: Request) -> str | None:
        """The person whom a trusted proxy names, or `None` for a holder of the token."""
        by_proxy = self._proxies.include(request.client)
        names = request.headers.getlist(self._user_header) if by_proxy else []
        if len(names) > 1:
            raise HTTPException(403, f"The proxy must replace {self._user_header}, not add to it.")
        if names and names[0].strip():
            return names[0].encode("latin-1").decode(errors="replace").strip()
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if not self._token:
            raise HTTPException(403, "Open the console through your team's sign-in page.")
        if scheme.lower() == "bearer" and hmac.compare_digest(
            offered.encode(), self._token.encode()
        ):
            return None
        raise HTTPException(
            401, "Send the console's token as a bearer token.", {"WWW-Authenticate": "Bearer"}
        )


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
