"""The benchmark still runs, and still notices a wrong result. Nothing here is timed."""

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


async def test_surefoot_and_the_floor_give_the_right_answer(monkeypatch):
    from benchmarks import script
    from benchmarks.stage import Failed, stage

    async with stage() as on:
        for name in "floor", "surefoot":
            contender = await on.contender(name)
            sample = await contender.loop(turns=3, calls=2, runs=2)
            assert len(sample.ids) == 2

        monkeypatch.setattr(script, "record", lambda key: "not what the tool returns")
        with pytest.raises(Failed, match="surefoot gave a wrong answer in 1 of 1"):
            await contender.loop(turns=2)
