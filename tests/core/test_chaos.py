"""A short storm. `python -m benchmarks.chaos` is the long one."""

import pytest

from benchmarks.chaos.storm import storm


@pytest.mark.timeout(330)
async def test_the_promises_hold_in_a_storm():
    outcome = await storm(12, seed=1, deaths=2, restarts=1, protected=True)
    assert outcome.faults == []
    assert outcome.counts["... between an effect and its acknowledgement"] >= 1
    assert outcome.counts["calls in doubt"] >= 1 and outcome.counts["irreversible effects"] >= 2
