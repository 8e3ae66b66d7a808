"""Kill, freeze and redeploy workers, break what they use, decide badly; then read the ledger."""
