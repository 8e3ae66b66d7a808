"""What draws: runs, requests, plans, progress and figures, as text or as JSON."""
