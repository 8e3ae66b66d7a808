"""Reading a run from its Temporal history: fetch (`reader`), decode, project and summarise."""
