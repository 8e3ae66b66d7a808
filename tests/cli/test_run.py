import asyncio
import json
import os
import socket
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from surefoot import RunNotFound, Trajectory
from surefoot.testing import ScriptedEndpoint, Streamed, call
from tests.cli.conftest import APP, surefoot
from tests.support import failed_tasks, request, until

HELPER = f"{APP}:helper"
HOSTILE = "\x1b[2J\x1b]0;title\x07[red]x[/red] \u202e :smile: 你好"
INERT = r"\x1b[2J\x1b]0;title\x07[red]x[/red] \u202e :smile: 你好"


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


async def printed(words):
    """Wait until the command that is running has printed this."""

    def so_far(stream):
        return getattr(stream.buffer, "getvalue", bytes)()

    await until(lambda: words.encode() in so_far(sys.stdout) + so_far(sys.stderr))


async def first_request(client, id):
    while True:
        try:
            return await request(client.get(id))
        except RunNotFound:
            await asyncio.sleep(0.05)


def test_the_output_alone_goes_to_stdout(stage, id):
    os.environ["SUREFOOT_UI_URL"] = "http://localhost:8233"
    stage.replies += [call("echo", text="ping"), "订单已发货"]
    result = surefoot("run", HELPER, "我的订单呢?", "--id", id)
    assert result.stdout == "订单已发货\n"
    assert f"http://localhost:8233/namespaces/default/workflows/{id}\n" in result.stderr
    assert '✓ echo(text="ping")' in result.stderr
    assert "2 model calls · 1 tool call" in result.stderr

    again = surefoot("run", HELPER, "我的订单呢?", "--id", id)
    assert again.stdout == "订单已发货\n"
    assert "nothing runs again" in again.stderr and "nothing runs again" not in result.stderr
    assert len(stage.endpoint.requests) == 2
    assert "Use a new id" in surefoot("run", HELPER, "Other", "--id", id, status=2).stderr


def test_options_reach_the_run(stage, id):
    Path("task.txt").write_text("第一行\nsecond\n", "utf-16", newline="\r\n")
    Path("a photo.png").write_bytes(b"png")
    stage.replies += [call("echo", text="ping")]
    options = ["--caller", "tenant=acme", "--image", "a photo.png", "--deadline", "2h", "--json"]
    shown = surefoot("run", HELPER, "@task.txt", "--id", id, "--max-turns", 1, *options, status=1)
    result = json.loads(shown.stdout)
    assert (result["status"], result["stop_reason"]) == ("stopped", "max_turns")
    assert result["report"] in shown.stderr

    run = Trajectory.model_validate_json(surefoot("show", id, "--json").stdout)
    assert (run.format, run.task, run.caller) == (1, "第一行\nsecond", {"tenant": "acme"})
    assert run.images[0].url == "data:image/png;base64,cG5n"
    assert run.limits.deadline == timedelta(hours=2)
    assert result["report"] in surefoot("show", id).stdout


def test_words_reach_a_pipe_before_the_reply_has_ended(stage, id):
    async def cancel_once_heard():
        await printed("│ once upon a time")
        await stage.client.get(id).cancel()

    stage.replies += [Streamed("once upon " + "a time " * 900, timedelta(seconds=0.05))]
    cancelling = stage.soon(cancel_once_heard())
    assert surefoot("run", HELPER, "Tell a story", "--id", id, status=1).stdout == ""
    cancelling.result()


def test_fork_serves_an_app_and_prints_the_new_output(stage, id):
    stage.replies += ["First", "Second"]
    surefoot("run", HELPER, "Hi", "--id", id)
    assert surefoot("fork", id, "--at", 1, "--app", APP).stdout == "Second\n"


def test_the_task_may_be_piped(stage):
    stage.replies += ["ok"]
    surefoot("run", HELPER, input="\ufeff你好\r\n".encode())
    assert stage.endpoint.requests[0]["messages"][-1]["content"] == "你好"


def test_with_no_terminal_it_prints_the_command_and_waits(stage, id, ledger):
    async def approve():
        asked = await first_request(stage.client, id)
        await printed(f"surefoot approve {asked.id}\n")
        assert not ledger.entries
        await stage.client.get(id).approve(asked.id, by="bo")

    approving = stage.soon(approve())
    result = surefoot("run", f"{APP}:payout", "['x']", "--id", id)
    approving.result()
    assert json.loads(result.stdout) == ["paid"]
    assert "Approved by bo" in result.stderr
    assert ledger.entries == [("x", 500)]


def test_hostile_text_is_inert_everywhere(stage):
    stage.replies += [call("echo", text=HOSTILE), call("pay", account=HOSTILE, cents=1), HOSTILE]
    stage.serve()
    run = stage.start("helper", HOSTILE, caller={"user": HOSTILE})
    stage.requests(run)
    stage.do(until(stage.client.pending))
    waiting = [["inbox"], ["runs"], ["show", run.id], ["show", run.id, "--step", 3]]
    shown = [surefoot(*words).output for words in waiting]
    shown.append(surefoot("reject", run.id, "--reason", HOSTILE, "--by", HOSTILE).output)
    shown.append(surefoot("watch", run.id).output)
    assert all("[red]x[/red] \\u202e" in each for each in shown)
    assert shown[-1].endswith(f"{INERT}\n")
    shown += [surefoot(word, run.id, "--json").output for word in ("show", "watch")]
    shown.append(surefoot("approve", HOSTILE, status=2).output)
    assert not set("".join(shown)) & set("\x1b\x07\u202e")


def test_chat_remembers_and_prints_the_replies_alone(stage):
    stage.replies += ["Hello there, Wei.", "Wei.", "Yes."]
    result = surefoot("chat", HELPER, input="I am Wei\n\nWho am I?\n")
    assert result.stdout == "Hello there, Wei.\nWei.\n"
    surefoot("chat", HELPER, "--follows", result.stderr.split()[-1], input="Sure?")
    said = [message["content"] for message in stage.endpoint.requests[-1]["messages"]]
    assert said == ["I am Wei", "Hello there, Wei.", "Who am I?", "Wei.", "Sure?"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["run", f"{APP}:payout", "not a list"], "Flow payout takes (accounts: list[str])"),
        (["run", f"{APP}:payout", '["a"'], "The task is not JSON"),
        (["run", f"{APP}:payout", "[]", "--image", "a.png"], "--image is for agents"),
        (["run", HELPER, ""], "Say what it should do"),
        (["run", HELPER, "Hi", "--image", "gone.png"], "Cannot read gone.png"),
        (["run", HELPER, "Hi", "--max-cost-usd", 1], "price of scripted is not known"),
        (["run", HELPER, "Hi", "--follows", "nothing"], "There is no run 'nothing'"),
        (["chat", f"{APP}:payout"], "payout is a flow"),
        (["show", "nothing"], "There is no run 'nothing'"),
        (["watch", "nothing"], "There is no run 'nothing'"),
        (["cancel", "nothing"], "There is no run 'nothing'"),
        (["worker", APP, "--build-id", "1"], "go together"),
    ],
)
def test_wrong_use_is_one_message(stage, words, said):
    (message,) = surefoot(*words, status=2).output.splitlines()
    assert said in message


def test_a_missing_key_does_not_use_up_the_id(stage, id):
    model = f"Model('m', base_url={stage.endpoint.url!r}, api_key_env='DESK_KEY')"
    Path("keyed.py").write_text(f"from surefoot import Agent, Model\na = Agent('a', model={model})")
    assert "Set DESK_KEY" in surefoot("run", "keyed.py", "Hi", "--id", id, status=2).stderr
    Path(".env").write_text("DESK_KEY=sk-test", "utf-16")
    stage.replies += ["Hello"]
    assert surefoot("run", "keyed.py", "Hi", "--id", id).stdout == "Hello\n"


def test_an_unreachable_endpoint_or_temporal_is_named(stage):
    address = f"127.0.0.1:{closed_port()}"
    model = f"Model('m', base_url='http://{address}/v1', retries=0)"
    Path("far.py").write_text(f"from surefoot import Agent, Model\na = Agent('a', model={model})")
    assert address in surefoot("run", "far.py", "Hi", status=1).stderr
    os.environ["TEMPORAL_ADDRESS"] = address
    (message,) = surefoot("runs", status=1).output.splitlines()
    assert f"Cannot reach Temporal at {address}" in message


def test_start_says_when_nobody_will_take_the_run(stage, monkeypatch):
    monkeypatch.setattr("surefoot.client.run._PATIENCE_SECONDS", 0.05)
    stage.replies += ["Done"]
    started = surefoot("start", "helper", "Hi")
    assert "Start one with `surefoot worker APP`" in started.stderr

    async def is_said():
        await printed("No worker serves")
        await asyncio.to_thread(stage.serve)

    stage.soon(is_said())
    assert surefoot("watch", started.stdout.strip()).stdout.endswith("Done\n")
    assert "It has: doubtful, errands" in surefoot("start", "nobody", "Hi", status=2).stderr
    assert "No worker" not in surefoot("start", "transfer").stderr


def test_a_command_leaves_another_apps_run_to_its_own_worker(stage):
    waiting = stage.start("payout", [])
    Path("other.py").write_text("from surefoot import Agent\na = Agent('a')")

    def once_turned_away(_):
        stage.do(until(lambda: failed_tasks(stage.client, waiting), 30))
        return "Hello"

    with ScriptedEndpoint(once_turned_away) as endpoint:
        os.environ["OPENAI_BASE_URL"] = endpoint.url
        surefoot("run", "other.py", "Hi")
    assert stage.do(waiting.trajectory()).state == "running"
