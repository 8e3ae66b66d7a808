"""Runs in each process that a test starts, which would spend a quarter of its life on garbage."""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
