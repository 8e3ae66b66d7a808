import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import urllib.request
from datetime import timedelta

import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client

from surefoot.connection.connect import open_connection, open_throwaway
from surefoot.connection.embedded import DevServer, Lease, find_binary
from surefoot.errors import Unavailable
from surefoot.records.wire import WAITING_ATTRIBUTE
from tests.support import until
from tests.support.bare import Echo, working

HOLDER = """
import signal, sys
from surefoot import settings
from surefoot.connection.embedded import Lease
from surefoot.connection.embedded.binary import installed_binary
signal.signal(signal.SIGINT, lambda *_: print("draining", flush=True))
print(Lease(installed_binary(), settings.home()).endpoint.port, flush=True)
sys.stdin.read()
"""


@pytest.fixture
async def python():
    """Starts scripts as a shell starts jobs, each in a process group of its own."""
    await find_binary()
    started = []

    def start(script=HOLDER):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, "-c", script], process_group=0, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def state(home):
    return json.loads((home / "temporal" / "server.json").read_text())


def running(pid):
    status = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return status.stdout.strip()[:1] not in ("", "Z")


def ended(server):
    return not running(server["pid"]) and not running(server["keeper_pid"])


async def test_runs_ports_and_long_retention_outlive_the_server(home):
    first = await open_connection()
    async with working(first.temporal) as start:
        await (await start("kept", id="early")).result()
    with urllib.request.urlopen(first.ui_url) as page:
        assert b"<html" in page.read()
    server = state(home)
    await first.close()
    await first.close()
    assert not running(server["pid"])

    second = await open_connection()
    assert (second.embedded, second.ui_url) == (True, first.ui_url)
    assert state(home)["port"] == server["port"]
    assert await second.temporal.get_workflow_handle("early").result() == "kept"
    assert (await second.temporal.count_workflows(f"{WAITING_ATTRIBUTE} = true")).count == 0
    namespace = await second.temporal.workflow_service.describe_namespace(
        DescribeNamespaceRequest(namespace="default")
    )
    assert namespace.config.workflow_execution_retention_ttl.ToTimedelta() > timedelta(days=1000)
    assert (home / ".gitignore").read_text() == "*\n"
    await second.close()


async def test_processes_share_one_server_which_ends_with_the_last_even_if_killed(home, python):
    holders = [python() for _ in range(3)]
    [port] = {int(holder.stdout.readline()) for holder in holders}
    server = state(home)
    for holder in holders[:2]:
        os.killpg(holder.pid, signal.SIGKILL)
        holder.wait()
    os.killpg(holders[2].pid, signal.SIGINT)
    assert holders[2].stdout.readline() == "draining\n"
    await asyncio.sleep(0.3)
    await (await Client.connect(f"127.0.0.1:{port}")).count_workflows()
    assert state(home) == server

    holders[2].kill()
    await until(lambda: ended(server))


async def test_a_process_that_never_closes_leaves_nothing_running(home, python):
    holder = python()
    holder.stdout.readline()
    server = state(home)
    holder.communicate()
    assert not running(server["pid"])


@pytest.mark.parametrize("victim", ["pid", "keeper_pid"])
async def test_a_server_killed_in_use_comes_back_on_its_port(home, victim):
    connection = await open_connection()
    async with working(connection.temporal) as start:
        run = await start("before", "wait")
        before = state(home)
        os.kill(before[victim], signal.SIGKILL)
        await until(lambda: state(home)["pid"] != before["pid"])
        assert state(home)["port"] == before["port"]
        assert not running(before["pid"])
        await run.signal(Echo.say, " and after")
        assert await run.result() == "before and after"
    await connection.close()


async def test_a_hold_taken_as_another_is_released_gets_a_live_server(home):
    binary = await find_binary()
    hold = await asyncio.to_thread(Lease, binary, home)
    for delay in 0, 0.02, 0.04, 0.06:
        leaving = asyncio.create_task(asyncio.to_thread(hold.release))
        await asyncio.sleep(delay)
        hold = await asyncio.to_thread(Lease, binary, home)
        await leaving
        await (await Client.connect(hold.endpoint.address)).count_workflows()
    hold.release()


async def test_another_temporal_on_our_port_is_not_adopted(home):
    other = (await open_throwaway()).temporal
    port = int(other.service_client.config.target_host.split(":")[1])
    (home / "temporal").mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        taken = {"port": port, "ui_port": squatter.getsockname()[1]}
        (home / "temporal" / "server.json").write_text(json.dumps(taken))
        connection = await open_connection()
    assert all(state(home)[name] != taken[name] for name in taken)
    await connection.close()


async def test_a_database_whose_creation_was_cut_short_is_made_again(home):
    (home / "temporal").mkdir(parents=True)
    (home / "temporal" / "temporal.db").touch()
    (home / "temporal" / "temporal.db-unfinished").touch()
    await (await open_connection()).close()


async def test_a_damaged_database_is_reported_and_left_as_it_is(home):
    (home / "temporal").mkdir(parents=True)
    (home / "temporal" / "temporal.db").write_text("not a database " * 100)
    with pytest.raises(Unavailable, match=r"did not start: .*database.*SUREFOOT_HOME"):
        await open_connection()
    assert (home / "temporal" / "temporal.db").read_text() == "not a database " * 100


async def test_a_connection_cancelled_as_it_opens_holds_nothing(home):
    await find_binary()
    opening = asyncio.create_task(open_connection())
    await until((home / "temporal" / "keeper.lock").exists)
    opening.cancel()
    await until((home / "temporal" / "server.json").exists)
    await until(lambda: ended(state(home)))


async def test_a_timer_set_before_a_crash_fires_after_the_restart(tmp_path):
    with DevServer(await find_binary(), database=tmp_path / "db") as server:
        address = server.address
        async with working(await Client.connect(address)) as start:
            run = await start("woke", "sleep")
            async for event in run.fetch_history_events(wait_new_event=True):
                if event.HasField("timer_started_event_attributes"):
                    break
            server.kill()
            await asyncio.to_thread(server.start)
            assert server.address == address
            assert await run.result() == "woke"
    assert server.pid is None


async def test_prestart_starts_the_server_without_the_sdk(home, python, monkeypatch):
    monkeypatch.delenv("TEMPORAL_CONFIG_FILE")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home.parent))
    process = python(
        "import sys; from surefoot.connection.embedded import prestart; prestart(); "
        "sys.stdin.read(); print('temporalio' in sys.modules)"
    )
    await until((home / "temporal" / "server.json").exists)
    assert process.communicate()[0] == "False\n"
    await until(lambda: ended(state(home)))


async def test_the_throwaway_server_ignores_settings_is_shared_and_leaves_nothing(
    home, python, monkeypatch, tmp_path
):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("TEMPORAL_ADDRESS", "not an address")
    monkeypatch.setenv("SUREFOOT_STORE", "not://a/store")
    monkeypatch.setenv("SUREFOOT_ENCRYPTION_KEY", "not a key")
    process = python(
        "import asyncio, sys; from surefoot.connection.connect import open_throwaway\n"
        "clients = [asyncio.run(open_throwaway()).temporal for _ in range(2)]\n"
        "print(len({c.service_client.config.target_host for c in clients}), flush=True)\n"
        "sys.stdin.read()"
    )
    assert process.stdout.readline() == "1\n"
    [folder] = scratch.iterdir()
    server = state(folder)
    process.kill()
    await until(lambda: ended(server))
    assert not folder.exists()
    assert not home.exists()
