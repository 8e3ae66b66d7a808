"""Who gets in, and how the console starts and stops."""

import asyncio
import os
import signal
import sys
from urllib.parse import urlsplit

import pytest

from surefoot import UsageError
from surefoot.console import serving
from tests.console.conftest import TOKEN, http_client

pytestmark = pytest.mark.asyncio(loop_scope="module")

ANA = {"x-forwarded-user": "ana"}


async def test_nothing_is_read_or_decided_without_the_token(console):
    run, asked = await console.asks("refund", order_id=1, amount="5")
    decision = {"run_id": run.id, "id": asked.id, "by": "ana", "approved": False}
    paths = ("session", "requests", "request", "runs", "run", "step", "reliability")
    paths += ("related", "history", "history/export", "live", "schedules", "operations", "pauses")
    async with http_client(console.url) as http:
        for headers in (
            {},
            {"authorization": "Bearer wrong"},
            {"authorization": b"Bearer \xff"},
            ANA,
        ):
            answers = [await http.get(path, headers=headers) for path in paths]
            answers.append(await http.post("decisions", json=decision, headers=headers))
            assert {answer.status_code for answer in answers} == {401}
    assert await run.pending() == [asked]


async def test_only_a_token_that_was_made_up_is_in_the_url(console, monkeypatch):
    async with serving(console.client, port=0) as link:
        url, token = link.split("#token=")
        async with http_client(url, authorization=f"Bearer {token}") as http:
            assert (await http.get("session")).status_code == 200
    assert urlsplit(url).hostname == "127.0.0.1"
    monkeypatch.setenv("SUREFOOT_CONSOLE_TOKEN", TOKEN)
    async with (
        serving(console.client, port=0) as url,
        http_client(url, authorization=f"Bearer {TOKEN}") as http,
    ):
        assert (TOKEN in url, (await http.get("session")).status_code) == (False, 200)


async def test_the_host_must_be_one_that_the_console_was_given(console):
    hosts = {
        "localhost:9000": 200,
        "[::1]:9000": 200,
        "Console.example.com": 200,
        "other.example.com": 421,
        "localhost.example.com": 421,
        "other.example.com@localhost": 421,
    }
    names = ["https://console.example.com/"]
    async with (
        serving(console.client, port=0, token=TOKEN, allowed_hosts=names) as url,
        http_client(url) as http,
    ):
        assert {h: (await http.get(url, headers={"host": h})).status_code for h in hosts} == hosts
        assert "default-src 'none'" in (await http.get(url)).headers["content-security-policy"]


async def test_a_trusted_proxy_names_the_approver_and_other_sites_cannot_use_it(console):
    run, asked = await console.asks("refund", order_id=1, amount="5")
    decision = {"run_id": run.id, "id": asked.id, "approved": False}
    zoe = {"x-forwarded-user": "zoë".encode()}
    async with (
        serving(console.client, port=0, proxies=["127.0.0.0/8"]) as url,
        http_client(url) as http,
    ):
        for headers, given, status in [
            ({}, {"by": "ana"}, 403),
            (zoe, {"by": "ana"}, 403),
            ([*ANA.items(), *zoe.items()], {}, 403),
            (zoe | {"origin": "https://other.example.com"}, {}, 403),
            (zoe | {"origin": "null"}, {}, 403),
            (zoe | {"sec-fetch-site": "same-site"}, {}, 403),
            (zoe | {"content-type": "text/plain"}, {}, 415),
            (zoe | {"origin": url.rstrip("/")}, {}, 200),
        ]:
            answer = await http.post("decisions", json=decision | given, headers=headers)
            assert answer.status_code == status, headers
    await run.result()
    assert [event.by for event in (await run.trajectory()).decisions] == ["zoë"]


async def rights_of(http, **headers):
    """What the console says that it allows, which must be what it then does allow."""
    operation = {"action": "cancel", "run_ids": ["nothing"], "by": "ana"}
    pause = {"action": "resume", "task_queue": "nothing", "by": "ana"}
    decision = {"run_id": "nothing", "id": "req-1", "approved": False, "by": "ana"}
    tries = {
        "view": [http.get(path, headers=headers) for path in ("requests", "history", "pauses")],
        "decide": [http.post("decisions", json=decision, headers=headers)],
        "operate": [
            http.get("operations/preview?action=cancel", headers=headers),
            http.post("operations", json=operation, headers=headers),
            http.post("pauses", json=pause, headers=headers),
        ],
    }
    said = (await http.get("session", headers=headers)).json().get("rights", [])
    for right, calls in tries.items():
        refused = {answer.status_code == 403 for answer in await asyncio.gather(*calls)}
        assert refused == {right not in said}, right
    return " ".join(said)


@pytest.mark.parametrize(
    ("groups", "rights"),
    [
        ({}, {"": "decide view", "sre": "decide view"}),
        ({"operators": ["sre"]}, {"": "decide view", "staff, sre": "decide operate view"}),
        ({"deciders": ["finance"]}, {"sre": "view", "finance": "decide view"}),
        (
            {"viewers": ["staff"], "deciders": ["finance"], "operators": ["sre"]},
            {"": "", "staff": "view", "sre": "operate view", "sre-2,Finance": ""},
        ),
    ],
)
async def test_groups_give_rights_and_nobody_operates_unasked(console, groups, rights):
    async with (
        serving(console.client, port=0, proxies=["127.0.0.1"], **groups) as url,
        http_client(url, **ANA) as http,
    ):
        assert {g: await rights_of(http, **{"x-forwarded-groups": g}) for g in rights} == rights


async def test_each_token_has_its_own_rights_whatever_groups_it_claims(console, monkeypatch):
    assert await rights_of(console.http) == "decide view"
    rights = {TOKEN: "decide view", "v" * 16: "view", "o" * 16: "operate view"}
    monkeypatch.setenv("SUREFOOT_CONSOLE_VIEW_TOKEN", "v" * 16)
    monkeypatch.setenv("SUREFOOT_CONSOLE_OPERATE_TOKEN", "o" * 16)
    options = {"token": TOKEN, "proxies": ["192.0.2.1"], "operators": ["sre"]}
    async with (
        serving(console.client, port=0, **options) as url,
        http_client(url, **ANA, **{"x-forwarded-groups": "sre"}) as http,
    ):
        assert {t: await rights_of(http, authorization=f"Bearer {t}") for t in rights} == rights


async def test_the_header_counts_only_from_the_proxy_s_own_address(console):
    async with (
        serving(console.client, port=0, proxies=["192.0.2.1"]) as url,
        http_client(url) as http,
    ):
        answer = await http.get("session", headers=ANA | {"x-forwarded-for": "192.0.2.1"})
    assert answer.status_code == 403


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"token": "short"}, "16 or more"),
        ({"proxies": ["proxy"]}, "address or a range"),
        ({"proxies": ["0.0.0.0/0"]}, "anyone"),
        ({"allowed_hosts": ["*"]}, "in full"),
        ({"view_token": "short"}, "VIEW_TOKEN"),
        ({"operators": ["sre"]}, "--trust-proxy"),
        ({"proxies": ["127.0.0.1"], "viewers": ["staff"]}, "Add --deciders"),
        ({"proxies": ["127.0.0.1"], "deciders": ["a,b"]}, "each by itself"),
        ({"proxies": ["127.0.0.1"], "operate": True}, "--operators"),
        ({"sign_out_url": "javascript:go()"}, "must begin"),
        ({"task_queues": "payouts"}, "a list"),
        ({"port": 70_000}, "not a port"),
    ],
)
async def test_a_wrong_setting_is_refused_with_the_fix(console, options, advice):
    with pytest.raises(UsageError, match=advice):
        async with serving(console.client, **{"port": 0} | options):
            pass


async def test_a_missing_extra_is_named(console, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(UsageError, match=r"surefoot\[console\]"):
        async with serving(console.client, port=0):
            pass


async def test_serving_leaves_signals_alone_and_gives_its_port_back(console):
    def handlers():
        return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]

    before = handlers()
    async with serving(console.client, port=0, token=TOKEN) as url, http_client(url) as http:
        port = urlsplit(url).port
        await http.get(url)
        assert handlers() == before
        with pytest.raises(UsageError, match="in use"):
            async with serving(console.client, port=port):
                pass
    async with serving(console.client, port=port, token=TOKEN) as again:
        assert again == url


async def test_the_command_prints_a_link_and_ends_cleanly(console, tmp_path):
    address = console.client.temporal.service_client.config.target_host
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", "from surefoot.cli import main; main()", "console", "--port", "0"),
        env=os.environ | {"TEMPORAL_ADDRESS": address, "SUREFOOT_TASK_QUEUE": "tickets"},
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        url, token = (await process.stdout.readline()).decode().split()[-1].split("#token=")
        async with http_client(url, authorization=f"Bearer {token}") as http:
            assert (await http.get("session")).json()["task_queue"] == "tickets"
    finally:
        process.terminate()
        status = await process.wait()
    assert status == 0
