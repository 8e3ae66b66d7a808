"""Toolsets: tools that are known only once a worker has asked for them, as an MCP server's are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from surefoot.definitions.tool import Tool
from surefoot.definitions.tool_definition import ToolDefinition


class Toolset(ABC):
    """Only `name` is part of the public API."""

    name: str
    """Each of its tools has this as the `toolset` of its spec."""
    listed: tuple[Tool[..., Any], ...] = ()
    task_queues: frozenset[str] = frozenset()
    """Those that its tools name, which is known before they are listed."""

    @abstractmethod
    async def list_tools(self) -> None:
        """Fill `listed`. A tool that was handed out earlier gets its definition now."""

    @abstractmethod
    def explain_missing(self, name: str) -> str:
        """What to tell someone who named a tool that is not among those listed."""


class ToolsetTool(Tool[..., Any]):
    def __init__(self, toolset: Toolset, definition: ToolDefinition) -> None:
        super().__init__(definition)
        self.toolset = toolset


def toolset_of(tool: Tool[..., Any]) -> Toolset | None:
    return tool.toolset if isinstance(tool, ToolsetTool) else None
