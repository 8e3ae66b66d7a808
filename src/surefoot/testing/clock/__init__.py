"""Skipping time in tests. Temporal's server keeps real time, so this wraps the worker and client.

`timeline` maps real time to the test's. `runner` shows that time to workflows and fires their
timers early, and `service` shows it to whatever reads a history. `runs` knows when every run is
idle, and `schedules` fires schedules. `clock` drives them.
"""

from surefoot.testing.clock.clock import Clock

__all__ = ["Clock"]
