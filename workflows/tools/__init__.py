"""A tool call: its path through checks and approval, the ledger of writes, doubt and undo."""
