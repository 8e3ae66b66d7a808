"""Deterministic code: the run, its Context, the gates, approvals, plans and strategies."""
