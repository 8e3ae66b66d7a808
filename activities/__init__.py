"""All I/O: model calls, tool calls, and reading what a run has stored."""
