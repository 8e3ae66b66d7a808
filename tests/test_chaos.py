"""A short storm. `python -m benchmarks.chaos` is the long one."""

import pytest

from benchmarks.chaos.outage import outage
from benchmarks.chaos.races import races
from benchmarks.chaos.storm import storm

pytestmark = pytest.mark.slow


@pytest.mark.timeout(330)
async def test_the_promises_hold_in_a_storm():
    outcome = await storm(14, seed=1, twists=("death", "deploy", "store", "sequel"))
    assert outcome.faults == []
    for what in (
        "... between an effect and its acknowledgement",
        "calls in doubt",
        "orders paid",
        "deploys",
        "repeats shown to a person",
    ):
        assert outcome.counts[what] >= 1, what


async def test_runs_outlast_an_outage_of_the_model_and_of_the_bank():
    outcome = await outage(10, seconds=2)
    assert outcome.faults == []
    for what in "model", "bank":
        assert outcome.counts[f"runs listed as waiting for the {what}"] == 10


async def test_racing_runs_pay_each_invoice_once_and_within_the_quota():
    outcome = await races(8, seed=1, window=2)
    assert outcome.faults == []
    assert outcome.counts["invoices paid"] == 6 and outcome.counts["workers killed"] == 1
