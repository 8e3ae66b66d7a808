"""Starting runs, reading them and deciding their requests."""
