"""Frozen, versioned records: what Surefoot stores in Temporal and hands to users."""
