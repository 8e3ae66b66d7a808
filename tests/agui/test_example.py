"""examples/web_app, started as its reader would start it, and used in a browser."""

import asyncio
import signal
import sys
from contextlib import asynccontextmanager
from subprocess import PIPE

import pytest
from playwright.async_api import async_playwright, expect

from tests.agui.chat import http_client
from tests.console.browser import CHROMIUM, launch
from tests.support import ROOT

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert()>" + "long" * 40


@asynccontextmanager
async def example(tmp_path):
    main = ROOT / "examples" / "web_app" / "main.py"
    server = await asyncio.create_subprocess_exec(
        sys.executable, main, "0", stdout=PIPE, cwd=tmp_path
    )
    try:
        yield (await server.stdout.readline()).decode().split()[-1]
    finally:
        server.send_signal(signal.SIGINT)
        await server.communicate()
    assert server.returncode == 0


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
async def test_a_refund_is_approved_in_the_page_and_settled_by_the_webhook(tmp_path):
    async with example(tmp_path) as url, async_playwright() as playwright:
        page = await (await launch(playwright)).new_page(viewport={"width": 900, "height": 640})
        faults, log = [], page.get_by_role("log")
        page.on("pageerror", lambda error: faults.append(error))

        async def say(text):
            await page.get_by_label("Message").fill(text)
            await page.get_by_role("button", name="Send").click()

        await page.goto(url)
        await say("What is order 1001?")
        await expect(log).to_contain_text("a kettle, for $49.00.")
        await say("Refund order 1001")
        approve = page.get_by_role("button", name="Approve")
        await expect(approve).to_be_visible()
        await page.reload()
        await expect(approve).to_be_visible()
        await page.screenshot(path=tmp_path / "desk.png")

        await page.route("**/agent/", lambda route: route.abort(), times=1)
        await approve.click()
        await expect(log).to_contain_text("The bank's reference is RF-1001.")
        await expect(log.get_by_text("✓ send_refund")).to_have_count(1)

        await page.set_viewport_size({"width": 375, "height": 700})
        await page.get_by_label("Customer").select_option("ben")
        await expect(log).to_be_empty()
        await say("Refund order 1001")
        await expect(log).to_contain_text("You have no order 1001.")
        await say(MARKUP)
        await expect(log).to_contain_text("Try “Refund order 1001”.")
        await expect(log).to_contain_text(MARKUP)
        await say(" ")
        await expect(page.get_by_role("alert")).to_contain_text("empty")
        await page.screenshot(path=tmp_path / "phone.png")
        assert not await page.evaluate("document.documentElement.scrollWidth > innerWidth")
        assert not faults

        async with http_client(url) as http:
            unsigned = {"id": "1", "run_id": "r", "reference": "x"}
            assert (await http.post("webhooks/bank", json=unsigned)).status_code == 401
