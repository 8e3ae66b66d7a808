from tests.cli.conftest import surefoot
from tests.support import APPS, waits_for


def test_pause_resume_key_release_and_quota(stage, ledger):
    stage.serve(APPS / "payables.py")
    assert "Give one of" in surefoot("pause", status=2).stderr
    paused = surefoot("pause", "--name", "payable", "--reason", "[red]Audit\x1b[2J")
    assert "surefoot resume --name payable" in paused.stdout and "lists no run" in paused.stderr
    run = stage.start("payable", "A-1")
    stage.do(waits_for(run, "pause"))
    assert "by ana: [red]Audit\\x1b[2J" in surefoot("pauses").stdout
    assert "Waiting for payable to be resumed (paused by ana" in surefoot("show", run.id).stdout
    for tool, warned in ("pay_invoce", True), ("pay_invoice", False):
        assert ("They have: pay_invoice" in surefoot("pause", "--tool", tool).stderr) is warned
        surefoot("resume", "--tool", tool)
    assert """'["acme",17]'""" in surefoot("key", "pay_invoice", '["acme", 17]').stdout
    assert "has not begun" in surefoot("key", "pay_invoice", "A-1").stdout
    assert "Still paused" in surefoot("resume", "--all", status=1).stdout
    surefoot("resume", "--name", "payable", "--by", "bo")
    assert stage.output(run) == "paid"
    assert "by bo" in surefoot("pauses", "--resumed").stdout
    assert f"is done, by run {run.id}" in surefoot("key", "pay_invoice", "A-1").stdout
    said = "1,200 used in the last 1d, 3,800 left of 5,000"
    assert said in surefoot("quota", "cli-payouts").stdout
    assert "No call has used" in surefoot("quota", "cli-payouts", "acme").stdout
    released = surefoot("release", "pay_invoice", "A-1", "--reason", "It bounced").stdout
    assert "is free" in released and "by ana: It bounced" in released
    assert stage.output(stage.start("payable", "A-1")) == "paid"
    assert ledger.entries == ["A-1", "A-1"]
