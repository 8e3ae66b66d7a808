from dataclasses import dataclass
from typing import Any

import httpx2
import pytest
import pytest_asyncio
from playwright.async_api import async_playwright

from surefoot.console import serving
from surefoot.testing import serve
from tests.console import shop
from tests.console.browser import launch
from tests.support import request

TOKEN = "a-token-for-the-tests"


@dataclass
class Console:
    client: Any
    url: str
    http: httpx2.AsyncClient

    async def asks(self, action, *, id=None, **args):
        """A run that makes this one call, and its request."""
        run = await self.client.start(shop.act, {"name": action, "args": args}, id=id)
        return run, await request(run)

    async def decide(self, asked, **decision):
        about = {"run_id": asked.run_id, "id": asked.id}
        return await self.http.post("decisions", json=about | decision)


def http_client(url, **headers):
    return httpx2.AsyncClient(base_url=f"{url}api/", headers=headers, trust_env=False, timeout=60)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def console():
    async with (
        serve(*shop.TARGETS, model=shop.model) as client,
        serving(client, port=0, token=TOKEN) as url,
        http_client(url, authorization=f"Bearer {TOKEN}") as http,
    ):
        yield Console(client, url, http)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with async_playwright() as playwright, await launch(playwright) as browser:
        yield browser


@pytest.fixture(autouse=True)
def shop_ledger(ledger, monkeypatch):
    monkeypatch.setenv("LEDGER", str(ledger.path))
