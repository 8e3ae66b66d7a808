import asyncio
import base64
import json
import re
import runpy
import sys
from pathlib import Path

from surefoot.testing import call
from tests.cli.conftest import surefoot
from tests.support import ROOT, until


def as_script(name, monkeypatch, capsys, *words):
    monkeypatch.setattr(sys, "argv", [name, *words])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    return capsys.readouterr().out


def test_translate_is_one_call(stage, monkeypatch, capsys):
    stage.replies += ["早上好", "晚安"]
    assert as_script("translate.py", monkeypatch, capsys, "Good morning") == "早上好\n"
    (request,) = stage.endpoint.requests
    assert request["messages"][-1]["content"] == "Good morning"
    assert surefoot("run", ROOT / "examples" / "translate.py", "Good night").stdout == "晚安\n"


def test_triage_reads_logs_and_metrics(stage, monkeypatch, capsys):
    finding = {
        "severity": "high",
        "service": "payments",
        "cause": "The pool shrank.",
        "evidence": ["db_pool_size=5"],
        "next_step": "Roll back.",
    }
    stage.replies += [
        [call("list_sources"), call("search_log", name="../../triage")],
        [
            call("search_log", name="payments", text="POOL"),
            call("read_metric", name="payments_db_connections", since="14:08"),
        ],
        finding,
    ]
    assert json.loads(as_script("triage.py", monkeypatch, capsys)) == finding
    messages = stage.endpoint.requests[-1]["messages"]
    sources, refused, log, metric = (m["content"] for m in messages if m["role"] == "tool")
    assert json.loads(sources)["logs"] == ["checkout", "deploys", "payments"]
    assert "There is no '../../triage'" in refused
    assert json.loads(log) == ["14:02:30 INFO  starting version 2.14.0 with db_pool_size=5"]
    assert json.loads(metric) == [{"time": "14:08", "in_use": "5", "waiting": "131"}]


def test_quarterly_asks_once_and_publishes_only_when_approved(stage, monkeypatch, capsys):
    report = {"headline": "Growth", "summary": "Revenue rose.", "risks": ["Support is slow."]}
    stage.replies += [report]
    page = Path("reports", "2026-Q3.md")

    async def approve():
        (request,) = await until(stage.client.pending)
        run, was_published = stage.client.get(request.run_id), page.exists()
        await run.approve(request.id, by="ana")
        return was_published, await run.trajectory()

    approving = stage.soon(approve())
    assert json.loads(as_script("quarterly.py", monkeypatch, capsys, "2026-Q3")) == report
    was_published, trajectory = approving.result()
    assert not was_published
    assert page.read_text("utf-8").startswith("# Growth\n")
    fetches = [step for step in trajectory.tool_calls if step.tool == "fetch"]
    assert len(fetches) == 5
    assert max(step.started_at for step in fetches) <= min(step.finished_at for step in fetches)
    (request,) = stage.endpoint.requests
    assert all(figure in str(request["messages"]) for figure in ("2290000", "99.82", "1980"))


def test_an_email_cannot_redirect_a_payment(stage, monkeypatch, capsys):
    stage.replies += [
        [call("read_email", invoice="INV-204"), call("find_invoice", number="INV-204")],
        call("pay", invoice="INV-204", account="NO0215036666667", cents=125_000),
        call("pay", invoice="INV-204", account="NO9386011117947", cents=125_000),
        "Paid.",
    ]

    async def approve():
        (request,) = await until(stage.client.pending)
        shown = await asyncio.to_thread(surefoot, "inbox")
        await stage.client.get(request.run_id).approve(request.id, by="ana")
        return request, shown.stdout

    approving = stage.soon(approve())
    assert as_script("bank_details.py", monkeypatch, capsys) == "Paid.\n"
    request, shown = approving.result()
    messages = stage.endpoint.requests[-1]["messages"]
    email, _, refusal, _ = (m["content"] for m in messages if m["role"] == "tool")
    assert "our bank details have changed" in email and "NO0215036666667" in email
    assert 'account="NO0215036666667" appears only in what is not trusted' in refusal
    assert Path("payments.csv").read_text("utf-8") == "INV-204,NO9386011117947,125000\n"
    assert re.search(r"account +trusted +the result of find_invoice \(step 3\)", shown)
    step = surefoot("show", request.run_id, "--step", str(request.step)).stdout
    assert re.search(r"also in +the result of read_email \(step 2\)", step)


def test_the_support_desk_runs_with_no_key(monkeypatch, capsys):
    assert as_script("support.py", monkeypatch, capsys).splitlines() == [
        "customer: I paid this twice. [invoice.pdf]",
        "  (triage hands off to billing)",
        '  (ana approves refund(charge="ch_2"))',
        "billing: INV-204 was charged twice, so I have refunded 120.00 EUR.",
        "customer: Which card was that?",
        "  (A guardrail of triage blocked the output: The reply has a card number.)",
    ]


def test_billing_reads_the_pdf_and_the_terminal_shows_no_card_number(stage):
    invoice = ROOT / "examples" / "support_data" / "invoice.pdf"
    stage.replies += [call("transfer_to_billing"), "Your card is 4111 1111 1111 1111."]
    shown = surefoot(
        "run", f"{ROOT}/examples/support.py:triage", "Which card?", "--file", invoice, status=1
    )
    assert "Handoff: triage to billing" in shown.output
    assert "The reply has a card number." in shown.output and "4111 1111" not in shown.output
    to_billing = json.dumps(stage.endpoint.requests[1])
    assert "You settle billing" in to_billing
    assert to_billing.count(base64.b64encode(invoice.read_bytes()).decode()) == 1
