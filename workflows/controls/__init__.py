"""A run's side of what holds across runs: waiting for a resume, a key or room in a quota."""
