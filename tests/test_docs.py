"""The manual's examples run, and its links and the tests that it cites exist."""

import json
import re
import runpy
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import surefoot
from surefoot.testing import serve
from tests.support import ROOT, approve_all, request, until
from tests.support.forked import Forked

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
async def test_a_pages_examples_run(page, tmp_path):
    (script := tmp_path / "page.py").write_text("\n".join(examples(page)), "utf-8")
    process = await Forked.start(script, cwd=tmp_path)
    try:
        said = await process.stdout.read()
        assert await process.wait() == 0, said.decode()
    finally:
        process.kill()


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_guarantees_cite_tests_that_exist():
    cited = re.findall(r"`(test_\w+)`", (ROOT / "docs" / "guarantees.md").read_text("utf-8"))
    source = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    assert cited and [name for name in cited if f"def {name}(" not in source] == []


@pytest.mark.parametrize("module", ["", "strategies", "testing", "temporal", "mcp", "agui"])
def test_the_reference_lists_exactly_what_is_public(module):
    public = getattr(surefoot, module) if module else surefoot
    page = (ROOT / "docs" / "reference.md").read_text("utf-8")
    section = page.split(f"## `{public.__name__}`\n")[1].split("\n## ")[0]
    first_cells = "".join(re.findall(r"^\|(.*?) \|", section, re.MULTILINE))
    assert set(re.findall(r"`@?(\w+)", first_cells)) == set(public.__all__)


async def test_the_webhook_example_posts_the_request(monkeypatch):
    posted = []

    class Channel(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    clean_up = runpy.run_path(ROOT / "examples" / "webhook.py")["clean_up"]
    with HTTPServer(("127.0.0.1", 0), Channel) as channel:
        monkeypatch.setenv("WEBHOOK_URL", f"http://127.0.0.1:{channel.server_port}")
        threading.Thread(target=channel.handle_request, daemon=True).start()
        async with serve(clean_up) as client:
            run = await client.start(clean_up, "old")
            (message,) = await until(lambda: posted)
            assert (await request(run)).id in message["blocks"][0]["text"]["text"]
            assert (await approve_all(run)).output == "Dropped old."
