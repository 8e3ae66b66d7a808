"""Kill workers, restart the server, break replies and send bad decisions; then read the ledger."""
