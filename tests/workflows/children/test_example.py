"""examples/accounts_payable.py, from its schedule to its audit trail."""

import json
import runpy
from pathlib import Path

from tests.support import ROOT


async def test_accounts_payable_runs_from_the_schedule_to_the_settlement(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(ROOT / "examples" / "accounts_payable.py"))
    await example["main"]()
    assert sorted(example["TRANSFERS"]) == [
        ("settle-AP-1", "NO9386011117947", 48_000),
        ("settle-AP-2", "NO8330001234567", 2_500_000),
        ("settle-AP-3", "NO8330001234567", 3_000_000),
    ]
    assert example["STATUS"] == {
        "AP-1": "settled as B-1001",
        "AP-2": "settled as B-1002",
        "AP-3": "settled as B-1003",
        "AP-4": "in progress",
        "AP-5": "a duplicate of AP-1",
    }
    printed = capsys.readouterr().out
    assert "AP-1: ana is not an approver" in printed
    assert "AP-3: waits for room in the quota payouts" in printed
    assert 'AP-4: pay was not called. account="NO0215036666667"' in printed

    def asked(id):
        rows = map(json.loads, Path(f"audit/settle-{id}.jsonl").read_text("utf-8").splitlines())
        return [(row["outcome"], row["approved_by"]) for row in rows if row["kind"] != "write"]

    assert asked("AP-1") == [("approved", ["ben"])]
    assert asked("AP-2") == [("approved", ["ana", "cy"]), ("answered", [])]
    assert asked("AP-4") == asked("AP-5") == []
