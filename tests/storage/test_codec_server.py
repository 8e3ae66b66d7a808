import asyncio
import json
import socket

import httpx2
import pytest
import uvicorn
from google.protobuf import json_format
from temporalio.api.common.v1 import Payloads

from surefoot.connection.connect import open_connection
from surefoot.connection.embedded import find_binary
from surefoot.errors import UsageError
from surefoot.storage.codec_server import Access, codec_app
from surefoot.storage.converter import with_storage
from tests.support import until
from tests.support.bare import working

TOKEN = "0123456789abcdef0123"
UI = "https://temporal.example.com"


@pytest.fixture
async def endpoint(new_key, monkeypatch):
    monkeypatch.setenv("SUREFOOT_ENCRYPTION_KEY", new_key())
    running = []

    async def serve(**access):
        app = codec_app(with_storage(), Access(origins=[UI + "/namespaces"], **access))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, proxy_headers=False))
        listener = socket.create_server(("127.0.0.1", 0))
        running.append((server, asyncio.create_task(server.serve([listener]))))
        await until(lambda: server.started)
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    yield serve
    for server, task in running:
        server.should_exit = True
        await task


async def send(url, payloads=(), *, method="POST", body=None, **headers):
    body = body or json_format.MessageToJson(Payloads(payloads=payloads))
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    async with httpx2.AsyncClient(trust_env=False) as http:
        return await http.request(method, url, content=body, headers=headers)


def payloads_of(response):
    return json_format.Parse(response.text, Payloads()).payloads


async def test_temporals_cli_signals_and_reads_an_encrypted_run(endpoint, cluster):
    url = await endpoint(token=TOKEN)

    async def temporal(*args):
        codec = "--codec-endpoint", url, "--codec-auth", f"Bearer {TOKEN}"
        process = await asyncio.create_subprocess_exec(
            await find_binary(), "workflow", *args, *codec, stdout=asyncio.subprocess.PIPE
        )
        return (await process.communicate())[0].decode()

    async with working((await open_connection()).temporal) as start:
        run = await start("secret", "wait")
        await temporal("signal", "-w", run.id, "--name", "say", "--input", '" whisper"')
        assert '"secret whisper"' in await temporal("result", "-w", run.id)
    events = (await run.fetch_history()).events
    assert not any(b"whisper" in event.SerializeToString() for event in events)


async def test_stored_payloads_are_resolved_unless_the_ui_wants_them_later(endpoint):
    url = f"{await endpoint(token=TOKEN)}/{TOKEN}"
    values = ["small", "x" * 200_000]
    payloads = await with_storage().encode(values)
    for action in "decode", "default/decode", "download":
        response = await send(f"{url}/{action}", payloads, origin=UI)
        assert [json.loads(payload.data) for payload in payloads_of(response)] == values
        assert response.headers["access-control-allow-origin"] == UI
    small, claim = payloads_of(await send(f"{url}/decode?preserveStorageRefs=true", payloads))
    assert (small.data, claim) == (b'"small"', payloads[1])


async def test_only_those_allowed_are_answered(endpoint):
    url = await endpoint(token=TOKEN, proxies=["10.0.0.0/8"])
    proxied = await endpoint(proxies=["127.0.0.1"])
    answers = [
        (401, await send(f"{url}/decode")),
        (401, await send(f"{url}/wröng/decode", authorization="Bearer wrong")),
        (401, await send(f"{url}/decode", x_forwarded_user="ana", x_forwarded_for="10.0.0.1")),
        (403, await send(f"{url}/{TOKEN}/decode", origin="https://other.example.com")),
        (401, await send(f"{proxied}/decode")),
        (200, await send(f"{proxied}/decode", x_forwarded_user="ana")),
    ]
    assert [response.status_code for _, response in answers] == [status for status, _ in answers]
    asks = {
        "access_control_request_method": "POST",
        "access_control_request_headers": "x-namespace",
    }
    for origin, status in (UI, 200), ("https://other.example.com", 400):
        preflight = await send(f"{url}/decode", method="OPTIONS", origin=origin, **asks)
        assert preflight.status_code == status


async def test_what_cannot_be_decoded_is_explained(endpoint, new_key, monkeypatch):
    url = f"{await endpoint(token=TOKEN)}/{TOKEN}/decode"
    for body in b"[1]", b"\xff", b'{"payloads": [{"metadata": 1}]}':
        assert (await send(url, body=body)).status_code == 400
    monkeypatch.setenv("SUREFOOT_ENCRYPTION_KEY", new_key())
    response = await send(url, await with_storage().encode(["x"]))
    assert (response.status_code, "SUREFOOT_ENCRYPTION_KEY" in response.text) == (422, True)


@pytest.mark.parametrize(
    "access",
    [
        {},
        {"token": "short"},
        {"proxies": ["proxy"]},
        {"proxies": ["::/0"]},
        {"token": TOKEN, "origins": ["*"]},
    ],
)
def test_an_open_endpoint_is_refused(access):
    with pytest.raises(UsageError):
        Access(**access)
