import re
import shlex
import signal
from datetime import timedelta

import pytest

from surefoot.testing import Streamed, call
from tests.cli.conftest import APP
from tests.cli.process import spawned

pytestmark = pytest.mark.slow

BACKSPACE, CTRL_C, CTRL_D = "\x7f", "\x03", "\x04"


def test_asking_interrupting_and_going_on(stage, ledger, tmp_path):
    gate = tmp_path / "open gate"
    with spawned("run", f"{APP}:errands", gate, terminal=True) as first:
        run = stage.client.get(first.expect(r"Run (\S+)")[1])
        first.answer(r"Approve\?", "\re\r")
        first.answer("account: a", "\r")
        first.answer("cents: 500", f"{BACKSPACE * 3}75\r")
        # The second `y` must not approve the request that comes next.
        first.answer(r"Approve with cents=75\?", "y\ry\r")
        first.expect(r'account\s+"b"')
        first.expect(r"Approve\?")
        (second,) = stage.requests(run)
        stage.do(run.approve(second.id, by="bo"))
        first.expect("Approved by bo")
        first.answer(r"Did it happen\?", "y\r")
        first.answer("Its result", "42\r")
        first.expect("half way")
        first.child.send_signal(signal.SIGINT)
        first.expect("Waiting for slow_write to finish")
        again = shlex.split(first.expect(r"To go on from here:\s+surefoot (.*)\n")[1])
        gate.touch()
        assert first.finish() == 130
    assert again == ["run", f"{APP}:errands", str(gate), "--id", run.id]

    with spawned(*again, terminal=True) as resumed:
        resumed.answer("Answer:", "杭州\r")
        assert resumed.finish() == 0
    assert not re.search(r"Approve\?|Did it happen", resumed.text)
    assert stage.output(run) == ["paid", "paid", 42, "written", "杭州"]
    assert ledger.entries == [("a", 75), ("b", 500), "begun", "written"]


def test_chat_streams_asks_and_is_interrupted(stage, ledger):
    endless = Streamed("\x1b]0;title\x07 once upon " + "a time " * 900, timedelta(seconds=0.05))
    stage.replies += [
        endless,
        call("pay", account="a", cents=1),
        "Not paid.",
        call("pay", account="b", cents=1),
    ]
    with spawned("chat", f"{APP}:helper", terminal=True) as chat:
        chat.answer(r"\n> ?", "Tell a story\r")
        chat.expect("once upon a time")
        chat.child.send_signal(signal.SIGINT)
        chat.expect("Cancelled")
        chat.answer(r"\n> ?", "Pay a\r")
        chat.answer(r"Approve\?", "n\r")
        chat.answer(r"Why not\?", "Too soon\r")
        chat.expect("Not paid.")
        chat.answer(r"\n> ?", "Pay b\r")
        chat.answer(r"Approve\?", CTRL_C)
        chat.expect("Cancelled")
        chat.answer(r"\n> ?", CTRL_D)
        assert chat.finish() == 0
    assert b"\x1b]0;" not in chat.raw
    assert "Rejected by ana: Too soon" in stage.endpoint.requests[2]["messages"][-1]["content"]
    assert not ledger.entries
