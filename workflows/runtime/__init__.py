"""What all parts of a run stand on: its state, the activity scheduler, tasks and checkpoints."""
