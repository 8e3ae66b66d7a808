"""A sample of the recorded GPT-4o conversations. `python -m benchmarks.taubench` plays all."""

import pytest

from benchmarks.taubench import THE_LOOP, Airline
from tests.support import DATA, needs_data

pytestmark = pytest.mark.slow


@needs_data("taubench")
async def test_recorded_conversations_play_through():
    sample = {THE_LOOP, "gpt-4o-airline-0-0", "gpt-4o-airline-0-3", "gpt-4o-airline-4-0"}
    plays = await Airline(DATA / "taubench", sample).play_all()
    assert {play.id: play.faults for play in plays} == {id: [] for id in sample}
    assert {play.id: play.stops for play in plays if play.stops} == {THE_LOOP: ["loop"]}
    assert all(play.ran for play in plays) and sum(len(play.approvals) for play in plays) > 5
    assert sum(len(play.refused) for play in plays) > 5
