"""The authenticating proxies whose word on who is asking is taken."""

from __future__ import annotations

import ipaddress
from collections.abc import Sequence

from surefoot.errors import UsageError


class Proxies:
    def __init__(self, addresses: Sequence[str]) -> None:
        try:
            self._ranges = [ipaddress.ip_network(each, strict=False) for each in addresses]
        except ValueError as error:
            raise UsageError(f"A proxy is an address or a range like 10.0.0.0/8: {error}") from None
        if any(each.prefixlen == 0 for each in self._ranges):
            raise UsageError(
                "Trusting every address would let anyone in, under any name. "
                "Give the proxy's own address or range."
            )

    def include(self, peer: tuple[str, int] | None) -> bool:
        """Whether a connection's other end is one of them."""
        return peer is not None and any(ipaddress.ip_address(peer[0]) in r for r in self._ranges)
