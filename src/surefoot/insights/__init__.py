"""What trajectories teach: how reliable an agent is, and which of its steps could be code."""
