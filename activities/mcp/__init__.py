"""MCP servers as tools. Only `session` imports the `mcp` package, and only when it is needed."""
