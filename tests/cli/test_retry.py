import json

from tests.cli.conftest import surefoot
from tests.support import until


def test_one_run_and_all_that_match(stage, ledger):
    stage.serve()
    refused = [stage.start("nobody") for _ in range(3)]
    cancelled = stage.start("payout", ["a"])
    stage.requests(cancelled)
    assert "still open" in surefoot("retry", cancelled.id, status=2).output
    stage.do(cancelled.cancel())
    followed = stage.start("nobody")
    stage.do(followed.result())
    stage.start("other", follows=followed.id)

    async def all_ended():
        return len(await stage.client.runs(state=["failed", "cancelled"])) == 6

    stage.do(until(all_ended))
    stage.stop_serving()

    def retry(*words):
        printed = surefoot("retry", "--name", "nobody", "--json", *words, status=1).stdout
        return {each["retry_of"]: each["outcome"] for each in json.loads(printed)}

    def outcomes(outcome):
        return {run.id: outcome for run in refused} | {followed.id: "refused"}

    said = surefoot("retry", "--since", "1h", "--dry-run", status=1).output
    assert "Would retry 4 runs. 1 cannot be retried." in said
    assert "Left out 1 run that a person ended. To retry those: --reason cancelled" in said
    assert retry("--dry-run") == outcomes("would_start")
    assert retry() == outcomes("started")
    assert retry() == outcomes("exists")

    stage.serve()
    assert surefoot("retry", cancelled.id).stdout == f"{cancelled.id}-fork-1\n"
    assert "has a retry already" in surefoot("retry", cancelled.id).stderr
    assert f"Retry     {cancelled.id}-fork-1" in surefoot("show", cancelled.id).output
    assert "cancelled, retried" in surefoot("runs", "--reason", "cancelled", "--all").output
    assert ledger.entries == []


def test_bad_input_names_the_fix():
    for words in ([], ["id", "--since", "1h"]):
        assert "either the id of a run, or filters" in surefoot("retry", *words, status=2).output
    assert "like 12h" in surefoot("retry", "--since", "last night", status=2).output
    assert "not both" in surefoot("runs", "a", "--name", "b", status=2).output
