"""Toolsets: tools that are known only once a worker has asked for them, as an MCP server's are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from surefoot.definitions.tool import Tool


class Toolset(ABC):
    name: str
    """Each of its tools has this as the `toolset` of its spec."""
    _listed: tuple[Tool[..., Any], ...] = ()

    @abstractmethod
    async def _list(self) -> None:
        """Fill `_listed`. A `Tool` that was handed out earlier is completed in place."""

    @abstractmethod
    def _lacks(self, name: str) -> str:
        """What to tell someone who named a tool that is not among those listed."""
