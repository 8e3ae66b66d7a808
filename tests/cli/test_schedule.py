import json

from tests.cli.conftest import surefoot
from tests.support import until


def test_schedule_list_and_unschedule(stage, id):
    command = ("schedule", "payout", "a", "--id", id, "--caller", "tenant=acme")
    made = surefoot(*command, "--cron", "0 6 1 1 *", "--timezone", "Europe/Oslo")
    assert "No worker" in made.stderr
    assert "--replace" in surefoot(*command, "--every", "365d", status=2).stderr
    surefoot(*command, "--every", "365d", "--replace")
    stage.do(until(stage.client.schedules))
    assert "every 365d" in surefoot("schedules").stdout
    (listed,) = json.loads(surefoot("schedules", "--json").stdout)
    assert (listed["id"], listed["task"], listed["caller"]) == (id, "a", {"tenant": "acme"})
    surefoot("unschedule", id)
    assert "There is no schedule" in surefoot("unschedule", id, status=2).stderr
