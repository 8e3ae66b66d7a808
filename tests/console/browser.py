"""Chromium as it is installed, and a tab with the console in it."""

import os
import shutil
from urllib.parse import urlencode

from playwright.async_api import expect

expect.set_options(timeout=30_000)

WIDE, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = next(filter(None, map(shutil.which, NAMES)), None)
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


async def launch(playwright):
    return await playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


class Tab:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.faults, self.posted = [], []
        self.article, self.dialog = page.locator("article"), page.locator("dialog")
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("dialog", lambda dialog: self.faults.append(dialog.message))
        page.on("request", self._sent)

    def _sent(self, sent):
        if not sent.url.startswith((self.url, "blob:")):
            self.faults.append(sent.url)
        if sent.method == "POST":
            self.posted.append(sent.post_data_json)

    async def open(self, name, /, **query):
        await self.page.goto(f"{self.url}#/{name}?{urlencode(query)}")

    async def show(self, asked):
        await self.open("inbox", run_id=asked.run_id, id=asked.id)
        link = self.article.get_by_role("link", name="See the whole run")
        await expect(link).to_have_attribute("href", "#/run?" + urlencode({"run_id": asked.run_id}))

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, name):
        return self.page.get_by_label(name).and_(self.page.locator("input, select, textarea"))

    async def says(self, *texts):
        for text in texts:
            await expect(self.page.locator("main")).to_contain_text(text)

    async def name_oneself(self, name):
        await self.button("Your name").click()
        await self.field("Your name").fill(name)
        await self.button("Continue").click()

    async def confirm(self, title, warning, outcome):
        await expect(self.dialog).to_contain_text(warning)
        await self.button(title).click()
        await expect(self.dialog.get_by_role("status")).to_contain_text(outcome)
        await expect(self.dialog.get_by_role("heading")).to_have_text(f"{title}: result")
        await self.button("Close").click()

    async def look(self, name):
        """The page fits its width. It is saved as a picture, if there is a folder for those."""
        if folder := os.environ.get("CONSOLE_SCREENSHOTS"):
            path = f"{folder}/{name}-{self.page.viewport_size['width']}.png"
            is_modal = await self.dialog.count()
            await self.page.screenshot(path=path, full_page=not is_modal, animations="disabled")
        assert not await self.overflows()

    async def overflows(self):
        return await self.page.evaluate("document.documentElement.scrollWidth > innerWidth")
