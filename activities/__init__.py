"""What runs as a Temporal activity: model calls, tool calls, and a run's lookups."""
