"""State that several runs share: pauses, business keys and quotas. Each is a log in Temporal."""
