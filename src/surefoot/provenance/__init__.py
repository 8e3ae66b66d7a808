"""Where the arguments of a call came from. Pure: runs and readers of histories both use it."""
