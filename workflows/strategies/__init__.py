"""The agent loops. Each is written against `Context` alone."""
