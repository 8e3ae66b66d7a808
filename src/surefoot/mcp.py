"""MCP servers as tools. This needs the `mcp` extra."""

from surefoot.activities.mcp.server import MCPServer

__all__ = ["MCPServer"]
