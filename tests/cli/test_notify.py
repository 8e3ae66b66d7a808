from tests.cli.conftest import surefoot
from tests.support import APPS, until


def test_notify_and_show(stage, ledger):
    stage.serve(APPS / "settlement.py")
    run = stage.start("settle", 600)
    surefoot("notify", run.id, "settled", "A1", "--id", "e1")

    async def ignored():
        return any(note.type == "event_ignored" for note in (await run.trajectory()).notes)

    stage.do(until(ignored))
    shown = surefoot("show", run.id).stdout
    assert "Waiting for the event 'settled', until" in shown
    assert "Ignored the event settled (e1): The data does not fit" in shown
    assert "is not JSON" in surefoot("notify", run.id, "settled", '{"ref"', status=2).stderr
    surefoot("notify", run.id, "settled", "-", input='{"ref": "A1"}')
    assert stage.output(run) == "A1"
    assert "has ended" in surefoot("notify", run.id, "settled", status=2).stderr
    assert ledger.entries == ["paid", "A1"]
