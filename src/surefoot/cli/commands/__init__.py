"""One module for each command or small group. Slow imports stay in the commands' bodies."""
