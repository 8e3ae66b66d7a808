"""Kill, freeze and redeploy workers, break what they rely on, decide badly; then read the ledger."""
