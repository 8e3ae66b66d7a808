"""A model call as a run sees it: the budget, typed output and compaction."""
