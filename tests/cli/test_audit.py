import csv
import io
import json
from datetime import timedelta
from pathlib import Path

from surefoot import Approval, Context, Escalation, flow, tool
from surefoot.cli.audit_files import _value
from surefoot.definitions.app import App
from surefoot.history import audit
from surefoot.insights.audit_csv import _cell
from surefoot.runner import served
from tests.cli.conftest import surefoot
from tests.support import until
from tests.workflows.approvals.test_approvals import make_key

MEMO = '=HYPERLINK("x");=1+1\n@ü'


def signed_run(stage, keys):
    """Ana approves, Ben edits, Ana approves again, and a question stays open."""

    @tool(
        effect="irreversible",
        approval=Approval(
            quorum=lambda cents: 2 if cents > 100 else 1,
            approvers={name: keys[name] for name in ("ana", "ben")},
            editable=["cents"],
            escalate=Escalation(timedelta(hours=4), {"cfo": keys["cfo"]}),
        ),
    )
    def pay(cents: int, memo: str) -> str:
        return "-1"

    @flow
    async def paying(ctx: Context) -> None:
        await ctx.call(pay, cents=900, memo=MEMO)
        await ctx.request(MEMO, output=str)

    serving = served(stage._connection, App([paying]), stage.client.task_queue)
    stage.do(stage._worker.enter_async_context(serving))
    run = stage.do(stage.client.start("paying", id=f"={stage.client.task_queue}", caller={"t": 1}))
    (asked,) = stage.requests(run)
    stage.do(until(stage.client.pending))
    inbox = " ".join(surefoot("inbox").stdout.split())
    assert "editable only cents" in inbox and "escalates in 4 h, to cfo" in inbox
    surefoot("approve", asked.id, "--by", "ana", "--key", "ben", status=1)
    surefoot("approve", asked.id, "--by", "ana", "--key", "ana")
    stage.do(run.approve(asked.id, by="ben", args={"cents": "500"}, key="ben"))
    stage.do(run.approve(asked.id, by="ana", key="ana", reason="Fine"))
    stage.requests(run)
    return run


def verify(content, *options, status=0):
    if isinstance(content, list):
        content = "".join(json.dumps(row) + "\n" for row in content)
    Path("export").write_bytes(content if isinstance(content, bytes) else content.encode())
    return surefoot("audit", "verify", "export", *options, status=status).output


def test_an_export_has_every_decision_and_verifies_by_itself(stage, monkeypatch):
    keys = {name: make_key(Path(name)) for name in ("ana", "ben", "cfo")}
    run = signed_run(stage, keys)
    stage.stop_serving()

    def export(*words):
        return [json.loads(line) for line in surefoot("audit", *words).stdout.splitlines()]

    rows = approval, write, question = export("--since", "1h", "--caller", '{"t": 1}')
    assert [row["outcome"] for row in rows] == ["approved", "stands", "open"]
    assert write["args"] == {"cents": 500, "memo": MEMO} and write["caller"] == {"t": 1}
    assert write["decisions"] == approval["decisions"]
    assert [(d["by"], d["outcome"], d["public_key"]) for d in write["decisions"]] == [
        ("ana", "ignored", None),
        ("ana", "counted", keys["ana"]),
        ("ben", "counted", keys["ben"]),
        ("ana", "approved", keys["ana"]),
    ]
    assert export("--run", run.id) == rows
    assert export("--until", write["updated_at"]) == [approval]
    assert export("--since", write["updated_at"]) == [write, question]
    assert export("--name", "other") == export("--caller", "t=2") == []

    Path("keys").write_text(f"# ours\nana {keys['cfo']}\nana {keys['ana']}\n{keys['ben']} ben\n")
    Path("others").write_text(json.dumps({"ana": keys["cfo"]}))
    sound = "3 rows: 2 verified, 1 with no signature, 0 failed."
    assert sound in verify(rows) and sound in verify(json.dumps(rows, indent=2), "--keys", "keys")
    said = verify(rows, "--keys", "others", status=1)
    assert "not that of ana" in said and "ben has no key among the trusted" in said
    keyless = [write | {"decisions": [d | {"public_key": None} for d in write["decisions"]]}]
    assert "--keys" in verify(keyless, status=1)
    assert "1 verified" in verify(keyless, "--keys", "keys")

    *before, last = write["decisions"]
    for changes, said in [
        ({"args": {"cents": 5000, "memo": MEMO}}, 'ana signed args {"cents":500,'),
        ({"run_id": "other"}, "signed run"),
        ({"tool": "refund"}, "signed tool"),
        ({"approved_by": ["ben", "ana", "cfo"]}, "cfo as an approver"),
        ({"approved_by": ["ana"]}, "needed 2"),
        ({"decisions": before}, "ana signed args"),
        ({"decisions": [*before, last | {"reason": "Sure"}]}, "signed reason"),
        ({"decisions": [*before, last | {"statement": "{}"}]}, "not that of ana"),
        ({"decisions": [*before, last | {"statement": None, "public_key": None}]}, "has none"),
    ]:
        for row in (approval, write):
            assert said in verify([question, row | changes], status=1)
    assert "line 1: The row's outcome" in verify([approval | {"outcome": "rejected"}], status=1)

    text = surefoot("audit", "--format", "csv").stdout
    table = list(csv.reader(io.StringIO(text.removeprefix("\ufeff"))))
    assert table[0] == list(write) and table[1][table[0].index("run_id")] == f"'{run.id}"
    assert ";=" not in text and not any(c.startswith(tuple("=+-@")) for r in table for c in r)
    assert sound in verify(text)
    saved = io.StringIO()
    header = [name.replace("_", " ").title() for name in table[0]]
    lines = [["Payments"], [], header, *table[1:], [""] * len(header)]
    csv.writer(saved, delimiter=";").writerows(line[::-1] for line in lines)
    assert sound in verify(saved.getvalue().replace(";true;", ";TRUE;").encode("utf-16"))
    assert "line 2" in verify(text.replace('""cents"": 500', '""cents"": 5'), status=1)
    assert "cut it short" in verify(text.replace('}]"\n', '"\n'), status=2)
    assert "not an export" in verify("a,b\n1,2\n", status=2)
    assert "not a row" in verify([{"run_id": "x"}], status=2)

    monkeypatch.setattr(audit.AuditReader, "rows", lambda _: 1 / 0)
    assert "incomplete: 1 run could not be read" in surefoot("audit", status=1).stderr


def test_text_stays_text_in_a_spreadsheet_and_reads_back():
    for text in ("=1", " +1", "-1", "@a", "007", "1e5", "'a", "TRUE", "mar-1", "a;=1", "a\n'b"):
        assert "'" in (cell := _cell("run_id", text)) and cell != text
        assert _value("run_id", cell, "") == text
    assert [_cell("run_id", text) for text in ("refund-17", "marketing")] == [
        "refund-17",
        "marketing",
    ]
