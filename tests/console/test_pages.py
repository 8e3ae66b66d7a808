"""The console in a real browser."""

import json
import re
import sys
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal

import pytest
import pytest_asyncio
from playwright.async_api import expect
from pydantic import BaseModel, TypeAdapter

from surefoot import Limits
from surefoot.console import serving
from surefoot.records.base import visible
from surefoot.testing import serve
from tests.console import shop
from tests.console.browser import CHROMIUM, PHONE, WIDE, Tab
from tests.console.conftest import TOKEN
from tests.support import request, requests, until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH"),
]

HOSTILE = (
    "<img src=x onerror=alert(1)><script>alert(2)</script> \x1b[2J pay \u202e001\u202c "
    + "W" * 200
    + "!"
)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def signed_in(browser, console):
    """One tab serves most tests, since opening one takes longer than they do."""
    tab = Tab(await browser.new_page(viewport=WIDE), console.url)
    await tab.page.goto(f"{console.url}#token={TOKEN}")
    await tab.name_oneself("ana")
    return tab


@pytest_asyncio.fixture(loop_scope="module")
async def tab(signed_in):
    signed_in.posted.clear()
    signed_in.faults.clear()
    await signed_in.page.set_viewport_size(WIDE)
    yield signed_in
    await signed_in.page.unroute_all()
    assert signed_in.faults == []


async def stop_updates(tab):
    """The page keeps what it shows, as it does between two looks at the server."""
    await tab.page.route("**/api/request?*", lambda route: route.abort())
    await expect(tab.page.locator("#trouble")).to_contain_text("does not answer")


async def test_a_newcomer_needs_the_token_and_a_name_and_then_approves(browser, console, ledger):
    run = await console.client.start(shop.support, shop.TASK, id="返金/20417")
    asked = await request(run)
    async with await browser.new_page(viewport=PHONE) as page:
        tab = Tab(page, console.url)
        await tab.open("inbox", run_id=run.id, id=asked.id)
        await tab.field("Token").fill("not-the-right-token")
        await page.keyboard.press("Enter")
        await tab.says("not the right one")
        assert "20417" not in await page.inner_text("body")
        await tab.field("Token").fill(TOKEN)
        await page.keyboard.press("Enter")
        for shown in (
            "Order ID20417",
            "AmountIn euros.79.00",
            "Cannot be undone",
            shop.WHY,
            "Maren Holt",
        ):
            await tab.says(shown)
        await expect(tab.button("Approve")).to_be_in_viewport()
        assert not await tab.overflows()
        await tab.button("Approve").click()
        await tab.field("Your name").fill("Zoë")
        await page.keyboard.press("Enter")
        await tab.says("Approved by Zoë")
    await run.result()
    assert (ledger.entries, tab.faults) == ([("refund", 20417, "79.00")], [])


async def test_behind_a_proxy_there_is_no_token_and_no_name_to_give(browser, console):
    _, asked = await console.asks("refund", order_id=1, amount="5")
    async with (
        serving(console.client, port=0, proxies=["127.0.0.1"], sign_out_url="/out") as url,
        await browser.new_page(extra_http_headers={"X-Forwarded-User": "bo@example.com"}) as page,
    ):
        tab = Tab(page, url)
        await tab.show(asked)
        await tab.button("Approve").click()
        await tab.says("Approved by bo@example.com")
        await tab.button("bo@example.com").click()
        await expect(page.get_by_role("link", name="Sign out")).to_have_attribute("href", "/out")


async def test_an_edit_sends_only_what_changed_with_every_digit(console, tab, ledger):
    big = 2**53 + 1
    items = [{"sku": "a\r\n\u202e", "quantity": big}, {"sku": "b", "quantity": 1}]
    run, asked = await console.asks(
        "refund", order_id=big, amount="0.10", items=items, note="x\r\n"
    )
    await tab.show(asked)
    await tab.says("Order ID9007199254740993")
    await tab.button("Edit").click()
    for amount, advice in [("1,000", "no commas"), ("-1", "greater than 0")]:
        await tab.field("Amount").fill(amount)
        await tab.button("Approve with these details").click()
        await tab.says(advice)
    await tab.field("Amount").fill("12345678901234567.89")
    await tab.says("Was: 0.10")
    await tab.field("Quantity").nth(1).fill(str(big + 2))
    await tab.button("Not set. Add it").click()
    await tab.field("Street").fill("Kaigaten 1")
    await tab.field("City").fill("Bergen")
    await tab.button("Approve with these details").click()
    await tab.says("Approved by ana")
    await run.result()
    assert tab.posted[-1]["args"] == {
        "amount": "12345678901234567.89",
        "items": [items[0], {"sku": "b", "quantity": big + 2}],
        "collect_from": {"street": "Kaigaten 1", "city": "Bergen"},
    }
    assert ledger.entries == [("refund", big, "12345678901234567.89")]


async def test_the_keyboard_is_enough_and_no_one_key_decides(console, tab, ledger):
    run = await console.client.start(shop.support, shop.TASK)
    await tab.show(await request(run))
    keys = tab.page.keyboard
    await keys.press("a")
    await expect(tab.button("Approve")).to_be_focused()
    for key in ("e", "Enter", "Escape", "r"):
        await keys.press(key)
    await keys.type("Ask for a receipt first")
    for key in ("Tab", "Enter"):
        await keys.press(key)
    await tab.says("Rejected by ana")
    await expect(tab.button("Next request")).to_be_focused()
    assert "Ask for a receipt first" in (await run.result()).output
    assert ([sent["approved"] for sent in tab.posted], ledger.entries) == ([False], [])


async def test_someone_else_has_just_decided(console, tab, ledger):
    run, asked = await console.asks("refund", order_id=1, amount="5")
    await tab.show(asked)
    await stop_updates(tab)
    await run.reject(asked.id, by="bo", reason="A duplicate")
    await tab.button("Approve").click()
    await tab.says("already rejected by bo")
    await tab.page.unroute_all()
    for shown in ("Rejected by bo", "A duplicate", "Your own decision changed nothing"):
        await tab.says(shown)
    assert ledger.entries == []


async def test_details_that_someone_else_changed_are_not_approved_unseen(console, tab, ledger):
    run, asked = await console.asks("pay_supplier", supplier="Nordlys", cents=100)
    await tab.show(asked)
    await tab.says("2 people must approve")
    await stop_updates(tab)
    await run.approve(asked.id, by="bo", args={"cents": 999_900})
    await tab.button("Approve").click()
    await tab.says("edited after")
    await tab.page.unroute_all()
    await tab.says("bo changed the details")
    assert ledger.entries == []
    await tab.button("Show the new details").click()
    await expect(tab.article).to_contain_text("Cents999900")
    await tab.button("Approve").click()
    await tab.says("Approved by bo and ana")
    await ledger.has(("pay", "Nordlys", 999_900))


async def test_one_s_own_edit_waits_for_the_second_approver(console, tab):
    _, asked = await console.asks("pay_supplier", supplier="Nordlys", cents=100)
    await tab.show(asked)
    await tab.button("Edit").click()
    await tab.field("Cents").fill("90")
    await tab.button("Approve with these details").click()
    await expect(tab.article).to_contain_text(re.compile("Cents90.*Approved by ana. 1 more must"))
    await expect(tab.button("Approve")).to_have_count(0)


async def test_with_no_worker_a_decision_is_said_to_be_saved(browser):
    async with serve(shop.book_delivery) as client:
        asked = await request(await client.start(shop.book_delivery))
    async with (
        serving(client, port=0, proxies=["127.0.0.1"]) as url,
        await browser.new_page(extra_http_headers={"X-Forwarded-User": "bo"}) as page,
    ):
        tab = Tab(page, url)
        await tab.show(asked)
        await tab.button("No").click()
        await tab.says("Your decision is saved")


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]
    weight: Decimal | None


@pytest.mark.parametrize(
    ("hint", "value", "typed", "edited"),
    [
        (float, "1e-07", "0.10", "0.10"),
        (int | None, "5", "", "null"),
        (str | None, "null", "007", '"007"'),
        (str, '"a"', "", '""'),
        (str, r'"a\r\nb"', "a\\r\nc", r'"a\r\nc"'),
        (int | str, '"a"', "5", '"5"'),
        (tuple[str, int], '["a",1]', "2", '["a",2]'),
        (dict[str, int], '{"constructor":1,"__proto__":2}', "3", '{"constructor":1,"__proto__":3}'),
        (dict, "{}", '{"n": 9007199254740993}', '{"n":9007199254740993}'),
        (Any, '{"a":[1.0,{"b":"c"}]}', "d", '{"a":[1.0,{"b":"d"}]}'),
        (Cat | Dog, '{"kind":"dog","weight":"1.50"}', "2.10", '{"kind":"dog","weight":"2.10"}'),
    ],
)
async def test_a_form_keeps_what_is_untouched_and_types_what_is_typed(
    tab, hint, value, typed, edited
):
    readings = await tab.page.evaluate(
        """async ([schema, value, typed]) => {
            const { form } = await import("./static/js/form.js");
            const { parse, stringify } = await import("./static/js/exact.js");
            const { element, read } = form(parse(schema), parse(value), "Value");
            const before = stringify(read());
            [...element.querySelectorAll("input, textarea")].at(-1).value = typed;
            return [before, stringify(read())];
        }""",
        [json.dumps(TypeAdapter(hint).json_schema()), value, typed],
    )
    assert readings == [value, edited]


async def test_hostile_text_stays_text(console, tab):
    run = await console.client.start(
        shop.support, HOSTILE, id="<b>run", caller={"__proto__": HOSTILE}
    )
    asked = await request(run)
    await tab.page.set_viewport_size(PHONE)
    await tab.show(asked)
    await expect(tab.page.locator("blockquote")).to_have_text(visible(HOSTILE))
    await tab.button("Edit").click()
    await expect(tab.field("Note")).to_have_value(visible(HOSTILE))
    for name, query in [(None, {}), ("run", {"run_id": run.id}), ("runs", {})]:
        if name:
            await tab.open(name, **query)
            await expect(tab.page.locator("h1")).to_have_text(
                "Runs" if name == "runs" else "Support"
            )
        await tab.says(r"<script>alert(2)</script> \x1b[2J pay \u202e001")
        assert await tab.page.locator("main :is(img, script, b)").count() == 0
        assert not re.search("[\x1b\u202e]", await tab.page.content())
        assert not await tab.overflows()


async def test_the_page_spells_out_the_same_characters_as_the_terminal(tab):
    spelt = await tab.page.evaluate("""async () => {
        const { visible } = await import("./static/js/dom.js");
        const all = Array.from({ length: 0x110000 }, (_, code) => String.fromCodePoint(code));
        return all.filter((each) => visible(each) !== each).map(visible);
    }""")
    everything = map(chr, range(sys.maxunicode + 1))
    assert spelt == [shown for each in everything if (shown := visible(each)) != each]


async def test_questions_are_answered(console, tab):
    run = await console.client.start(shop.book_delivery)
    first = await request(run)
    await tab.show(first)
    await tab.button("Yes").click()
    await tab.says("Answered by ana")
    await tab.show(await request(run))
    await tab.field("Day").fill("2031-05-17")
    await tab.button("Send answer").click()
    await expect(tab.field("Slot")).to_have_accessible_description("Fill this in.")
    await tab.field("Slot").select_option("afternoon")
    await tab.button("Send answer").click()
    assert (await run.result()).output == "True 2031-05-17 afternoon ''"


async def test_a_call_in_doubt_is_resolved_either_way(console, tab):
    run, asked = await console.asks("charge_card", order_id=1, cents=5)
    await tab.show(asked)
    await tab.says("the bank hung up")
    await tab.button("It went through").click()
    await tab.field("SKU").fill("a")
    await tab.field("Quantity").fill("2")
    await tab.button("Confirm that it went through").click()
    assert (await run.result()).output == {"sku": "a", "quantity": 2}

    run, asked = await console.asks("charge_card", order_id=2, cents=5)
    await tab.show(asked)
    await until(lambda: datetime.now(UTC) > asked.may_land_until)
    await tab.button("It did not").click()
    await tab.button("Confirm that it did not").click()
    assert [write.state for write in (await run.result()).writes] == ["not_happened"]


async def test_a_signed_request_shows_the_command(console, tab):
    _, asked = await console.asks("delete_customer", email="a@example.com")
    await tab.show(asked)
    await tab.says(f"surefoot approve {asked.id} --revision 0 --by ana --key ")
    await expect(tab.button("Approve")).to_have_count(0)


async def test_a_run_is_followed_live_with_its_plan_and_what_ran_in_parallel(console, tab):
    run = await console.client.start(shop.returns, "Plan the return")
    await tab.open("run", run_id=run.id)
    await tab.says("2 of 4 steps done")
    nodes = [await node.bounding_box() for node in await tab.page.locator(".node").all()]
    assert nodes[0]["x"] == nodes[1]["x"] < nodes[2]["x"] < nodes[3]["x"]
    spans = await tab.page.locator(".bar").evaluate_all(
        "bars => bars.map(bar => [bar.offsetLeft, bar.offsetLeft + bar.offsetWidth])"
    )
    _, order, photos, wait = spans
    assert order[0] < photos[1] and photos[0] < order[1] and photos[0] < wait[0]
    await run.approve((await request(run)).id, by="bo")
    for shown in ("4 of 4 steps done", "ResultAll done.", "Approved by bo", "Turns3 of 30"):
        await tab.says(shown)


async def test_a_search_is_drawn_as_a_tree(console, tab):
    run = await console.client.start(shop.router, "A route")
    await tab.open("run", run_id=run.id)
    await expect(tab.page.locator(".tree .chosen bdi")).to_have_text(["A route", "Voss", "Bergen"])
    await expect(tab.page.locator(".tree li li li")).to_have_count(4)


async def test_runs_are_filtered_by_state_and_a_stopped_one_has_its_report(console, tab):
    stopped = await console.client.start(shop.support, "Too long", limits=Limits(max_turns=1))
    await console.asks("refund", order_id=1, amount="5")
    await tab.open("runs")
    await expect(tab.page.locator(".runs")).to_contain_text("Waiting for a person")
    await tab.page.get_by_role("link", name="Stopped", exact=True).click()
    await expect(tab.page.locator(".runs .badge").filter(has_not_text="Stopped")).to_have_count(0)
    await tab.page.get_by_role("link", name="Too long").click()
    await tab.says((await stopped.result()).report.partition("\nNext: ")[0])


async def test_a_long_run_and_a_large_result_are_drawn_a_part_at_a_time(console, tab):
    run = await console.client.start(shop.exports, {"sizes": [0] * 110 + [3_000_000]})
    await run.result()
    await tab.open("run", run_id=run.id)
    await expect(tab.page.locator(".step")).to_have_count(100)
    await tab.page.locator(".step summary").last.click()
    await tab.says("2,998,007 characters not shown")
    assert len(await tab.page.content()) < 200_000
    async with tab.page.expect_download() as saving:
        await tab.button("Save all").first.click()
    assert (await (await saving.value).path()).read_text() == "x" * 3_000_000 + "the end"
    await tab.button("Show earlier steps (11)").click()
    await expect(tab.page.locator(".step")).to_have_count(111)


async def test_a_long_inbox_is_searched_and_walked(console, tab):
    run = await console.client.start(shop.survey, {"count": 120})
    await requests(run, 120)
    await tab.open("inbox")
    await tab.field("Search the inbox").fill("keep product")
    await expect(tab.button("Show more (70 left)")).to_be_attached()
    await tab.field("Search the inbox").fill("keep 119 sale?")
    await expect(tab.page.locator(".queue .request")).not_to_have_count(50)
    await tab.page.get_by_role("link", name="Keep product 119").click()
    await tab.field("Search the inbox").fill("keep product")
    await expect(tab.page.locator(".queue .request")).to_have_count(120)
    await tab.article.get_by_role("heading", name="Keep product 119").click()
    await tab.page.keyboard.press("k")
    await expect(tab.article.locator("h1")).to_have_text("Keep product 118 on sale?")
    await run.cancel()
    await tab.says("No longer needed")


async def test_reliability_shows_what_was_observed_beside_what_one_step_predicts(console, tab):
    for sizes in [[0, 0]] * 4 + [[0, -1]]:
        await (await console.client.start(shop.checks, {"sizes": sizes})).result()

    async def all_listed():
        return len(await console.client.runs("checks", state=["completed", "failed"])) == 5

    await until(all_listed)
    await tab.open("reliability", name="checks")
    # Four of five runs of two steps: p is the square root of 0.8.
    for shown in ("too few to go by", "Success of one step89.4%", "80% (4 of 5)80%"):
        await tab.says(shown)
    await expect(tab.page.locator(".chart circle")).to_have_count(1)
