"""Opens the Temporal UI in Chromium on a demo that waits for approval, checks it, and saves the
README's picture: two of the run's tabs, one above the other.

    python -m tests.cli.temporal_ui docs/images/temporal-ui.png
"""

import base64
import os
import shutil
import sys
import tempfile

from playwright.sync_api import sync_playwright

from tests.cli.process import spawned

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
WIDTH, SIDEBAR = 1200, 200


def tabs(page, url, request_id):
    page.route(lambda to: not to.startswith("http://127.0.0.1:"), lambda route: route.abort())
    page.goto(url)
    page.get_by_role("button", name="Descending").click()
    for step in ('get_order(order_id="1006")', "get_policy()", "decide asks stand-in"):
        page.get_by_text(step).first.wait_for()
    top = page.get_by_role("heading", name="Timeline").bounding_box()["y"] - 16
    timeline = page.screenshot(clip={"x": SIDEBAR, "y": top, "width": WIDTH, "height": 530})
    page.get_by_text("User Metadata").first.click()
    page.frame_locator("iframe").last.get_by_text(request_id).wait_for()
    page.wait_for_timeout(1000)
    details = page.screenshot(clip={"x": SIDEBAR, "y": 105, "width": WIDTH, "height": 800})
    return details, timeline


def main(path):
    with (
        tempfile.TemporaryDirectory() as os.environ["SUREFOOT_HOME"],
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFFLINE
        ) as browser,
        spawned("demo", "--id", "refund-1006") as demo,
    ):
        url, request_id = demo.expect(r"(http\S+)\n")[1], demo.expect(r"approve (\S+)\n")[1]
        size = {"width": SIDEBAR + WIDTH, "height": 1300}
        pictures = tabs(browser.new_page(viewport=size), url, request_id)
        sheet = browser.new_page(viewport={"width": WIDTH, "height": 100})
        sources = (f"data:image/png;base64,{base64.b64encode(each).decode()}" for each in pictures)
        images = "".join(f"<img src='{source}'>" for source in sources)
        sheet.set_content(
            f"<body style='margin:0; display:grid; gap:6px; background:#222'>{images}"
        )
        sheet.screenshot(path=path, full_page=True)
        demo.child.terminate()
        demo.finish()


if __name__ == "__main__":
    main(sys.argv[1])
