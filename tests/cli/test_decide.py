import json
import re
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from surefoot.testing import call
from tests.cli.conftest import APP, surefoot
from tests.support import until


@pytest.fixture(autouse=True)
def worker(stage):
    stage.serve()


def listed(stage, count):
    async def all_there():
        return len(await stage.client.pending()) == count

    stage.do(until(all_there))


def test_approve_edit_and_reject(stage, ledger, monkeypatch):
    run = stage.start("payout", ["a", "b"], caller={"tenant": "acme"})
    first, second = sorted(stage.requests(run, 2), key=lambda request: request.args["account"])
    listed(stage, 2)
    inbox = surefoot("inbox").stdout
    assert f"surefoot approve {first.id}\n" in inbox
    assert f"surefoot reject {second.id}" in inbox
    assert json.loads(surefoot("inbox", "--json", "--caller", "tenant=other").stdout) == []
    (waiting,) = json.loads(surefoot("runs", "--state", "waiting", "--json").stdout)
    assert waiting["id"] == run.id

    several = surefoot("approve", run.id, status=2).stderr
    assert first.id in several
    assert second.id in several
    typo = surefoot("approve", first.id, "--args", "cent=1", status=2).stderr
    assert "no argument 'cent' to change. There are: account, cents" in typo
    assert "refused" in surefoot("approve", first.id, "--args", '{"cents": "x"}', status=1).stderr
    assert not ledger.entries

    edited = surefoot("approve", first.id, "--args", "cents=250", "--args", "account=007").stdout
    assert "Approved by ana with an edit" in edited
    stage.do(ledger.has(("007", 250)))
    assert "already approved by ana" in surefoot("reject", first.id, status=1).stderr
    surefoot("reject", run.id, "--by", "bo", "--reason", "不对")
    assert "Rejected by bo: 不对" in stage.do(run.result()).report
    assert "already rejected by bo" in surefoot("approve", run.id, status=1).stderr
    monkeypatch.setattr("surefoot.cli.request_lookup._PAUSES", (0, 0))
    assert "no open request req-0" in surefoot("approve", "req-0", status=2).stderr
    assert ledger.entries == [("007", 250)]


def test_a_vote_is_for_the_revision_that_was_shown(stage, ledger):
    run = stage.start("transfer")
    (request,) = stage.requests(run)
    assert f"surefoot approve {request.id} --revision 0\n" in surefoot("show", run.id).stdout
    assert "1 of 2" in surefoot("approve", run.id, "--args", "cents=90000").stdout
    stale = surefoot("approve", request.id, "--revision", 0, "--by", "bo", status=1)
    assert "edited after the sender saw them" in stale.stderr
    assert not ledger.entries
    surefoot("approve", request.id, "--revision", 1, "--by", "bo")
    stage.output(run)
    assert ledger.entries == [("wire", 90000)]


PAYMENTS = """
from surefoot import flow, tool
from tests.support import Ledger

@tool(effect="irreversible")
def pay({parameters}) -> None: Ledger().add(locals())

@flow
async def twice(ctx):
    await ctx.call(pay, cents=1)
    await ctx.call(pay, cents=2)
"""


def test_approve_says_when_the_call_is_asked_about_again(stage, ledger, monkeypatch):
    def deploy(name, parameters):
        stage.stop_serving()
        Path(name).write_text(PAYMENTS.format(parameters=parameters))
        stage.serve(name)

    # The wait ends with the call or the new request, so a long limit costs no time.
    monkeypatch.setattr("surefoot.cli.request_lookup._NEW_REQUEST_SECONDS", 60)
    deploy("v1.py", "cents: int")
    run = stage.start("twice")
    stage.requests(run)
    deploy("v2.py", "cents: int, fee: int = 500")
    printed = surefoot("approve", run.id).stdout
    (again,) = stage.requests(run)
    assert "Approved by ana" in printed
    assert "has not run, and is asked about again" in printed
    assert re.search(r"fee +500", printed)
    assert f"surefoot approve {again.id}\n" in printed
    assert not ledger.entries

    assert "again" not in surefoot("approve", run.id).stdout
    assert ledger.entries == [{"cents": 1, "fee": 500}]


def test_a_key_with_a_passphrase_signs(stage, ledger):
    key = Ed25519PrivateKey.generate()
    locked = formats.BestAvailableEncryption(b"sesame")
    Path("key").write_bytes(
        key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.PKCS8, locked)
    )
    public = key.public_key().public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH)
    run = stage.start("signed", public.decode())
    stage.requests(run)
    assert "Pass --key FILE" in surefoot("approve", run.id, status=1).stderr
    wrong = surefoot("approve", run.id, "--key", "key", input="guess\n", status=2)
    assert "does not open" in wrong.stderr
    assert "sesame" not in surefoot("approve", run.id, "--key", "key", input="sesame\n").output
    stage.output(run)
    assert ledger.entries == ["launched"]


def test_resolve(stage):
    run = stage.start("doubtful")
    (request,) = stage.requests(run)
    assert f"surefoot resolve {request.id} --not-happened" in surefoot("show", run.id).stdout
    assert "use resolve" in surefoot("approve", run.id, status=1).stderr
    assert "--happened or --not-happened" in surefoot("resolve", run.id, status=2).stderr
    surefoot("resolve", run.id, "--happened", "--result", "42")
    assert stage.output(run) == 42


def test_an_answer_is_read_as_its_question_needs(stage):
    run = stage.start("survey")
    stage.requests(run)
    assert "must be yes or no" in surefoot("answer", run.id, "perhaps", status=2).stderr
    for typed in ("No", "007", "-3", "{'city': '北京', 'floor': 2}"):
        stage.requests(run)
        surefoot("answer", run.id, typed)
    assert stage.output(run) == [False, "007", -3, {"city": "北京", "floor": 2}]


def test_a_decision_waits_for_a_worker(stage, ledger, monkeypatch):
    monkeypatch.setattr("surefoot.client.decisions._A_MOMENT", 0.2)
    run = stage.start("payout", ["a"])
    stage.requests(run)
    stage.stop_serving()
    assert json.loads(surefoot("approve", run.id, "--json").stdout)["receipt"] == "queued"
    resumed = surefoot("run", f"{APP}:payout", '["a"]', "--id", run.id)
    assert "Approval needed" not in resumed.output
    assert ledger.entries == [("a", 500)]


def test_send_and_cancel(stage, ledger):
    stage.replies += [call("pay", account="a", cents=1)]
    run = stage.start("helper", "Pay a")
    stage.requests(run)
    surefoot("send", run.id, "慢一点")
    assert f"Run {run.id}" in surefoot("cancel", run.id).stdout
    assert "Message: 慢一点" in surefoot("watch", run.id, status=1).stdout
    lines = surefoot("watch", run.id, "--json", status=1).stdout.splitlines()
    assert json.loads(lines[-1])["status"] == "cancelled"
    assert "already ended: cancelled" in surefoot("cancel", run.id).stdout
    assert "has ended" in surefoot("send", run.id, "Hello?", status=2).stderr
    assert not ledger.entries
