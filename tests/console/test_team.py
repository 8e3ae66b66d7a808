"""The console as a team uses it, in a browser, at a desk and on a phone.

One seeded console covers two task queues, of which the second has no worker. To look at each page,
set CONSOLE_SCREENSHOTS to a folder.
"""

import asyncio
import csv
import io
import json
import re
import uuid
from types import SimpleNamespace

import pytest
import pytest_asyncio
from playwright.async_api import expect

from surefoot import Client
from surefoot.cli.render.run import show_run, show_runs
from surefoot.cli.render.terminal import Screen
from surefoot.client.listing import with_stalls
from surefoot.connection import connect
from surefoot.console import serving
from surefoot.testing import serve
from surefoot.workflows.runtime import checkpoints
from tests.console import payables as app
from tests.console.browser import CHROMIUM, PHONE, WIDE, Tab
from tests.console.conftest import TOKEN, http_client
from tests.support import deploys, request, stalled, waits_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH"),
]

VIEW_TOKEN = "a-token-that-only-views"
LONG = "Fjordline-" + "Æ" * 120
TASK = f"Pay invoice INV-7 from {LONG}. " + "Check the terms first. " * 12 + "Ask for Sigrun."


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


async def seed(client):
    async def start(id, target, task=None, **options):
        return await client.start(target, task, id=id, **options)

    async def ended(id, target, task=None):
        await (run := await start(id, target, task)).result()
        return run

    async def decided(id, args=None, account="NO11"):
        run = await start(id, app.pay, {"invoice": id.upper(), "cents": 900, "account": account})
        await run.approve((await request(run)).id, by="bo", args=args, reason="=Checked")
        await run.result()

    async def terminated():
        await request(run := await start("terminated", app.pay, {"invoice": "INV-T", "cents": 1}))
        await client.temporal.get_workflow_handle(run.id).terminate()

    async def forked():
        await (await (await ended("source", app.book_many, 1)).fork()).result()

    async def cancelled():
        await waits_for(run := await start("cancelled", app.settle, "old"), "event")
        await run.notify("settled")
        await run.result()
        await waits_for(run := await start("cancelled-2", app.settle, "old"), "event")
        await run.cancel()
        await run.result()

    async def asks(id, target, task, **options):
        return await request(await start(id, target, task, **options))

    async def waits(id, target, task, kind):
        await waits_for(await start(id, target, task), kind)

    asked, *_ = await asyncio.gather(
        asks("invoice-7", app.payables, TASK, caller={"tenant": "nordlys"}),
        asks("invoice-7-again", app.payables, "Pay invoice INV-7 now"),
        asks("replanned", app.planner, "Plan the payment"),
        decided("inv-edited", {"cents": 750}),
        decided("inv-failed", account="closed"),
        ended("careless", app.careless),
        ended("many", app.book_many, 22),
        ended("undone", app.gives_up),
        ended("month", app.month_end),
        waits("settling", app.settle, "B-1", "event"),
        waits("outage", app.outage, None, "outage"),
        terminated(),
        forked(),
        cancelled(),
        client.schedule(app.month_end, id="month-end", cron="0 6 1 1 *", timezone="Europe/Oslo"),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoints, "_LONG_EVENTS", 1)
        await waits("continued", app.long_lived, None, "event")
    return asked


@pytest.fixture(scope="module")
def new_server():
    """A process may come back to this module and seed it again, and an id can be used only once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(connect, "_throwaway", None)
        yield
        connect._throwaway.release()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def team(new_server, browser):
    async with deploys() as deploy, serve(*app.TARGETS, model=app.model) as client:
        async with deploy(app.before_deploy) as other:
            await waits_for(stuck := await other.start("changing", id="stuck"), "event")
        async with deploy(app.after_deploy):
            await stuck.send("Wake up")
            await stalled(stuck)
        asked = await seed(client)
        queues = [client.task_queue, other.task_queue]
        tokens = {"token": TOKEN, "operate": True, "view_token": VIEW_TOKEN}
        async with (
            serving(client, port=0, task_queues=queues, **tokens) as url,
            http_client(url, authorization=f"Bearer {TOKEN}") as http,
            await browser.new_page() as page,
        ):
            tab = Tab(page, url)
            await page.goto(f"{url}#token={TOKEN}")
            await tab.name_oneself("ana")
            yield SimpleNamespace(
                client=client, other=other, deploy=deploy, asked=asked, tab=tab, http=http, url=url
            )


@pytest_asyncio.fixture(loop_scope="module", params=[WIDE, PHONE], ids=["desk", "phone"])
async def tab(team, request):
    team.tab.posted.clear()
    team.tab.faults.clear()
    await team.tab.page.set_viewport_size(request.param)
    await team.tab.open("operations")
    yield team.tab
    assert team.tab.faults == []


async def asks(team, cents=900):
    run = await team.client.start(app.pay, {"invoice": unique("INV"), "cents": cents})
    return run, await request(run)


async def lists(tab, *ids):
    await expect(tab.page.locator(".runs .facts > :first-child")).to_have_text(list(ids))


async def test_a_request_shows_its_sources_terms_twin_and_quota(team, tab):
    await tab.show(team.asked)
    await tab.says(
        "InvoiceINV-7From the task",
        f"Account{app.ACCOUNT}Not trusted. Found only in the result of “Read email”.",
        "184500No source. Made up, or worked out.",
        "These details need 2 approvals",
        "It escalates in 3 hours, and then cfo may decide too.",
        "Only Cents, Due, and Send at may be edited.",
        "Another open request is for the very same thing.",
        "This takes 184,500.",
    )
    usage = await team.client.quota("payouts")
    await tab.says(f"{usage.left:,f} left of 5,000,000 in any 24 hours")
    await tab.look("request")
    await tab.article.get_by_role("link", name="invoice-7-again").click()
    await tab.says("Pay invoice INV-7 now")


async def test_only_what_the_search_has_found_can_be_approved(team, tab):
    _, asked = await asks(team)
    await (tab.show(asked) if tab.page.viewport_size == WIDE else tab.open("inbox"))
    await tab.field("Search the inbox").fill("sigrun 8601")
    await expect(tab.page.locator(".queue .request")).to_have_count(1)
    await expect(tab.button("Approve")).to_have_count(0)
    await tab.says("Untrusted value", "Asked more than once")
    await tab.look("inbox-search")
    await tab.field("Search the inbox").fill("nothing-like-this")
    await tab.says("Nothing matches")
    await tab.show(asked)
    await expect(tab.page.locator(".request[aria-current=true]")).to_contain_text(
        asked.args["invoice"]
    )


async def test_a_form_refuses_at_the_field_what_it_cannot_send(team, tab):
    run, asked = await asks(team)
    await tab.show(asked)
    await tab.button("Edit").click()
    await expect(tab.field("Account")).to_have_count(0)

    async def refuses(name, advice):
        await tab.button("Approve with these details").click()
        await expect(tab.field(name)).to_have_accessible_description(re.compile(advice))

    await tab.field("Cents").fill("0")
    await refuses("Cents", "greater than 0")
    await tab.field("Cents").fill("900")
    await tab.field("Due").press_sequentially("02")
    await refuses("Due", "a day that exists")
    await tab.field("Due").fill("2031-02-28")
    for typed, advice in [("2031-02-30 14:00", "no such day"), ("1400", "a date and a time")]:
        await tab.field("Send at").fill(typed)
        await refuses("Send at", advice)
    await tab.look("form-error")
    assert tab.posted == []
    await tab.field("Send at").fill("2031-02-27 14:00Z")
    await tab.button("Approve with these details").click()
    (write,) = (await run.result()).writes
    assert (write.args["due"], write.args["send_at"]) == ("2031-02-28", "2031-02-27T14:00:00Z")


async def test_a_queued_decision_shows_until_its_fate_is_known(team, tab, monkeypatch):
    monkeypatch.setattr("surefoot.client.decisions._A_MOMENT", 0.1)
    async with team.deploy(app.pay, app.after_deploy) as client:
        run = await client.start(app.pay, {"invoice": unique("INV"), "cents": 900})
        asked = await request(run)
    await run.approve(asked.id, by="bo", args={"account": "XX"})
    await tab.show(asked)
    await tab.says("Queued: bo approved it with changes.")
    await tab.button("Approve").click()
    await tab.says("Your decision is saved")
    await tab.page.reload()
    await tab.says("Queued: bo approved it with changes and ana approved it.", "Decision queued")
    await tab.look("queued")
    await tab.button("Reject").click()
    await tab.button("Reject").click()
    await tab.says("Your decision is saved")
    async with team.deploy(app.pay, app.after_deploy):
        await run.result()
    await tab.says("Approved by ana", "account may not be edited", "was already approved by ana")
    await expect(tab.page.locator(".sent .badge")).to_have_text(
        ["Did not count", "Counted", "Did not count"]
    )
    await tab.look("fates")


async def test_a_queued_cancel_closes_the_request_and_is_not_offered_again(team, tab):
    async with team.deploy(app.pay, app.after_deploy) as client:
        run = await client.start(app.pay, {"invoice": unique("INV"), "cents": 900})
        asked = await request(run)
    await tab.open("run", run_id=run.id)
    await tab.button("Cancel…").click()
    await tab.confirm("Cancel this run", "Changes stand", "Told to stop.")
    await tab.says("A cancel is queued.")
    await expect(tab.button("Cancel…")).to_have_count(0)
    await tab.show(asked)
    await tab.says("A cancel of this run is queued.")
    await expect(tab.page.locator(".request[aria-current=true]")).to_contain_text("Cancel queued")
    await expect(tab.button("Approve")).to_have_count(0)
    await tab.look("cancel-queued")
    decision = {"run_id": run.id, "id": asked.id, "by": "bo", "approved": True, "revision": 0}
    refused = await team.http.post("decisions", json=decision)
    assert (refused.status_code, "cancel" in refused.json()["error"]) == (409, True)
    async with team.deploy(app.pay, app.after_deploy):
        assert (await run.result()).status == "cancelled"
    await tab.says("No longer needed")


async def test_a_rejection_is_shown_to_whoever_retries_and_whoever_is_asked_again(team, tab):
    run = await team.client.start(app.check_and_pay, unique("INV"))
    await run.reject((await request(run)).id, by="bo", reason="Not <our> supplier")
    await run.result()
    rejection = re.compile("Pay invoice. Rejected by bo [^:]*: “Not <our> supplier”")
    await tab.open("runs", q=run.id)
    await tab.says("A step that it needed was rejected")
    await tab.open("run", run_id=run.id)
    await tab.button("Retry…").click()
    await expect(tab.dialog).to_contain_text(rejection)
    await tab.look("retry-rejected")
    await tab.confirm("Retry this run", "asks again for any approval", "Retried.")
    retry = await run.retry()
    await tab.show(await request(retry))
    await tab.says(f"This run is a retry of {run.id}.", rejection)
    await expect(tab.article.locator(".step")).to_contain_text(["Checkfrom the earlier run"])
    await tab.look("asked-again")
    await retry.cancel()
    await retry.result()
    fork = await retry.fork(at=1)
    await tab.show(await request(fork))
    await tab.says(f"This run is a fork of {retry.id}.", rejection)
    await fork.cancel()


async def test_an_amount_is_never_cut_off_and_an_edited_write_is_marked(team, tab):
    async def shows(row, amount):
        await row.scroll_into_view_if_needed()
        await expect(row.locator(".pair").get_by_text(amount)).to_be_in_viewport(ratio=0.99)

    run = await team.client.start(app.wordy, LONG)
    asked = await request(run)
    await tab.open("inbox")
    await tab.field("Search the inbox").fill(run.id)
    await expect(tab.page.locator(".queue .request")).to_have_count(1)
    await shows(tab.page.locator(".queue .request", has_text="Wire"), "987654")
    await tab.look("amount")
    await run.approve(asked.id, by="bo", args={"cents": 876_543})
    await run.result()
    await tab.open("run", run_id=run.id)
    await shows(write := tab.page.locator(".write"), "876543")
    await expect(write).to_contain_text(re.compile("Edited.*bo changed Cents from 987654 to"))
    await tab.look("edited-write")


async def test_going_over_a_quota_and_what_an_edit_does_are_said_before_approval(team, tab):
    run, asked = await asks(team, cents=6_000_000)
    await tab.show(asked)
    warning = tab.article.get_by_text("Over quota. It takes 6,000,000")
    await expect(warning).to_be_in_viewport(ratio=0.99)
    await tab.look("over-quota")
    await tab.button("Edit").click()
    await tab.says("If they need only one, yours settles it.")
    await tab.field("Cents").fill("900")
    await tab.button("Approve with these details").click()
    assert (await run.result()).writes[0].approved_by == ("ana",)


async def test_a_flow_is_given_the_result_that_it_needs(team, tab):
    run = await team.client.start(app.collect, unique("order"))
    await tab.show(await request(run))
    await tab.button("It went through").click()
    await tab.button("Confirm that it went through").click()
    await expect(tab.field("Number")).to_have_accessible_description("Fill this in.")
    await tab.look("in-doubt")
    await tab.field("Number").fill("R-1")
    await tab.button("Confirm that it went through").click()
    assert (await run.result()).output == "R-1"


async def test_the_history_says_who_edited_what_and_what_came_of_it(team, tab):
    await tab.open("history")
    await tab.says("bo changed Cents from 900 to 750", "the account is closed")
    await tab.look("history")
    await tab.field("Search the decisions").fill("bo INV-EDITED")
    await expect(tab.page.locator(".decisions > li")).to_have_count(1)
    exported = {}
    for form in "CSV", "JSON Lines":
        async with tab.page.expect_download() as saving:
            await tab.button(f"Export {form}").click()
        exported[form] = (await (await saving.value).path()).read_text("utf-8-sig")
    trail = [row.model_dump(mode="json") for row in await team.client.get("inv-edited").audit()]
    assert [json.loads(line) for line in exported["JSON Lines"].splitlines()] == trail
    rows = csv.DictReader(io.StringIO(exported["CSV"]))
    assert [row["outcome"] for row in rows] == ["approved", "stands"]
    await tab.page.locator(".decisions a").click()
    await tab.says("Cents changed by bo", "Was900Became750", "It went through.", "an edit by bo")
    await tab.look("edited")
    await tab.open("history", q="INV-FAILED")
    await expect(tab.page.locator(".decisions > li")).to_have_count(1)
    await tab.page.locator(".decisions a").click()
    await tab.says("Approved by bo", "It failed, and changed nothing.", "the account is closed")
    await tab.open("history", q="nobody")
    await tab.says("No decisions match")
    await tab.look("history-empty")


async def test_each_version_of_a_plan_has_its_own_states(tab):
    await tab.open("run", run_id="replanned")
    await tab.page.get_by_text("Replaced: version 1").click()
    await expect(tab.page.locator(".node .state")).to_have_text(
        ["Donea", "Waiting for a personb", "Not startedc", "Donea", "Failedb", "Skippedc"]
    )
    await tab.look("plans")


STATES = {
    "careless": ("Completed, 1 change to check", "completed, 1 write to check"),
    "terminated": ("Terminated", "terminated"),
    "stuck": ("Stalled", "stalled"),
    "source-fork-1": ("Completed", "completed"),
}


async def test_a_run_s_page_and_its_line_give_its_true_state(tab):
    for id, (state, _) in STATES.items():
        await tab.open("runs", q=id)
        line = tab.page.locator(".runs a").filter(has=tab.page.get_by_text(id, exact=True))
        await expect(line.locator(".badges")).to_have_text(state)
        await line.click()
        await expect(tab.page.locator(".title .badges")).to_have_text(state)
        await expect(tab.page.locator(".timeline")).not_to_contain_text("Running")
        await tab.look(f"run-{id}")
    await tab.says("A fork of an earlier run", "made by the earlier run")


async def test_the_command_line_gives_the_same_states_and_the_whole_run_s_start(team):
    listed = [*await team.client.runs(limit=None), *await team.other.runs()]
    runs = {run.id: run for run in await with_stalls(team.client.temporal, listed)}
    for id, (_, state) in STATES.items():
        with (screen := Screen()).capture() as printed:
            show_runs(screen, [runs[id]])
            show_run(screen, await team.client.get(id).trajectory(), None, None)
        assert len(re.findall(f"^{id} +{state}(?: |$)", printed.get(), re.MULTILINE)) == 2, id
    started_at = (await team.client.get("continued").trajectory()).started_at
    latest = await team.client.temporal.get_workflow_handle("continued").describe()
    assert runs["continued"].started_at == started_at < latest.start_time
    (line,) = (await team.http.get("runs", params={"q": "continued"})).json()["runs"]
    assert line["started_at"] == runs["continued"].model_dump(mode="json")["started_at"]


async def test_every_change_and_every_argument_can_be_seen(tab):
    await tab.open("run", run_id="many")
    await tab.button("Show more (2 left)").click()
    await tab.page.locator(".write summary").nth(21).click()
    await expect(tab.page.locator(".write[open]")).to_contain_text("Field 7value-21-7")
    await tab.look("changes")


async def test_advice_fits_the_run_and_figures_say_what_they_counted(tab):
    await tab.open("run", run_id="undone")
    await tab.says("It tried to undo 1 change. A retry goes back to before the first")
    await expect(tab.page.locator("main")).not_to_contain_text("carries on from here")
    await tab.look("undone")
    await tab.open("reliability", name="settle")
    await tab.says(re.compile(r"Counted: \d+ runs? that completed.*Left out: \d+ cancelled runs?"))
    await tab.look("reliability")


async def test_a_run_is_found_by_any_of_its_facts(team, tab):
    await tab.open("runs")
    await tab.says("invoice-7")
    await tab.look("runs")
    for words, id in [("SIGRUN", "invoice-7"), ("value-21-7", "many"), ("stuck", "stuck")]:
        await tab.field("Search the runs").fill(words)
        await lists(tab, id)
    await tab.field("Search the runs").fill("")
    await tab.page.get_by_text("More filters").click()
    await tab.field("On behalf of").fill("nordlys")
    await lists(tab, "invoice-7")
    await tab.field("On behalf of").fill("")
    await tab.field("Agent or flow").select_option("careless")
    await lists(tab, "careless")
    await tab.field("Until").fill("2020-01-01T00:00")
    await tab.says("No runs match")
    await tab.field("From").fill("2021-01-01T00:00")
    await expect(tab.field("Until")).to_have_accessible_description("This is before “From”.")
    await tab.look("runs-empty")
    for query, id in [({"state": "unsettled"}, "careless"), ({"state": "stalled"}, "stuck")]:
        await tab.open("runs", **query)
        await lists(tab, id)
    await tab.open("runs", state="asleep")
    await tab.says("is not a state")
    await tab.open("run", run_id="nothing")
    await tab.says("This run cannot be found")


async def test_waits_child_runs_and_schedules_are_shown(tab):
    await tab.open("run", run_id="settling")
    await tab.says("Waiting for the event", "gives up in 2 days")
    await tab.open("run", run_id="outage")
    await tab.says("The bank is down", "An outage")
    await expect(tab.page.locator(".step")).not_to_contain_text("Waiting for a person")
    await tab.look("outage")
    await tab.open("run", run_id="month")
    await tab.says("1 completed", "1 failed", "The ledger does not answer.")
    await tab.look("children")
    await tab.page.get_by_role("link", name="List them all").click()
    await expect(tab.page.locator(".runs > li")).to_have_count(2)
    await tab.open("operations")
    await tab.says("month-end", "0 6 1 1 * in Europe/Oslo", "next at 1 Jan")


async def test_text_is_shown_as_it_is_written(team, tab):
    for target, task, said in [
        (app.writer, "Write a letter", "Dear <b>supplier</b>, thanks thanks"),
        (app.stocktake, None, "Counted shelf 7 of 9"),
    ]:
        run = await team.client.start(target, task)
        await tab.open("run", run_id=run.id)
        await expect(tab.page.locator(".live")).to_contain_text(said)
        await tab.look(f"live-{target.name}")
        await run.cancel()
        await expect(tab.page.locator(".live")).to_have_count(0)


async def test_one_run_is_paused_told_resumed_and_cancelled_on_record(team, tab):
    run, asked = await asks(team)
    await tab.open("run", run_id=run.id)
    await tab.button("Pause…").click()
    await tab.field("Reason").fill(f"Checking {LONG}")
    await tab.confirm("Pause this run", "takes no further step", "Paused.")
    await expect(tab.page.locator("#paused")).to_contain_text(f"the run {run.id}, by ana")
    await tab.open("runs", state="paused")
    await lists(tab, run.id)
    await expect(tab.page.locator(".runs .badge")).to_have_text(["Waiting for a person", "Paused"])
    await tab.look("runs-paused")
    await tab.show(asked)
    await expect(tab.page.locator(".request[aria-current=true]")).to_contain_text("Paused")
    await run.approve(asked.id, by="bo")
    await tab.says(f"It waits for run {run.id} to be resumed (paused by ana: Checking")
    await tab.open("run", run_id=run.id)
    await expect(tab.page.locator(".title .badges")).to_have_text("Paused")
    await tab.button("Send a message…").click()
    await tab.button("Send a message to this run").click()
    await expect(tab.field("Message")).to_have_accessible_description("Write the message.")
    await tab.field("Message").fill("Hold on")
    await tab.confirm("Send a message to this run", "cannot be taken back", "Sent.")
    await tab.says("ana paused this run", "ana sent a message to this run", "A message")
    await tab.look("run-paused")
    assert (asked.args["invoice"], 900) not in app.paid
    await tab.button("Resume…").click()
    await tab.confirm("Resume this run", "goes on at once", "Resumed.")
    await run.result()
    assert app.paid.count((asked.args["invoice"], 900)) == 1
    await expect(tab.page.locator("#paused")).to_be_hidden()

    run, _ = await asks(team)
    await tab.open("run", run_id=run.id)
    await run.pause(by="bo")
    await expect(tab.page.locator("#paused")).to_contain_text("by bo")
    await tab.button("Cancel…").click()
    await tab.confirm("Cancel this run", "Changes stand", "Told to stop.")
    await tab.says("Someone cancelled it", "ana cancelled this run")
    await expect(tab.page.locator("#paused")).to_be_hidden()
    await tab.button("Retry…").click()
    await tab.confirm("Retry this run", "a new run", "Retried.")
    await tab.says("It has been retried", "ana retried this run")
    await expect(tab.button("Retry…")).to_have_count(0)
    await team.client.get((await run.result()).superseded_by).cancel()


async def test_a_filtered_list_is_acted_on_just_as_it_was_confirmed(team, tab):
    word = unique("system")
    app.broken.add(word)
    failed = [await team.client.start(app.fragile, word) for _ in range(2)]
    await asyncio.gather(*(run.result() for run in failed))
    app.broken.remove(word)
    confirmed = await team.client.start(app.settle, word)
    await tab.open("runs", q=word)
    await expect(tab.page.locator(".runs .badge")).to_have_text(["Running", "Failed", "Failed"])
    await tab.button("Resume…").click()
    await expect(tab.dialog).to_contain_text("This applies to none of these runs")
    await tab.button("Close").click()
    await tab.button("Retry…").click()
    await expect(tab.dialog).to_contain_text("Left out: 1 still open.")
    await tab.look("confirm")
    await tab.confirm("Retry 2 runs", failed[0].id, "Retried: 2 runs.")
    for run in failed:
        assert (await team.client.get((await run.result()).superseded_by).result()).output == "fine"
    await expect(tab.page.locator(".runs .badge", has_text="Completed")).to_have_count(2)
    await tab.button("Cancel…").click()
    await expect(tab.dialog).to_contain_text("4 already ended")
    late = await team.client.start(app.settle, word)
    await tab.confirm("Cancel 1 run", confirmed.id, "Told to stop.")
    await late.notify("settled")
    assert [(await run.result()).status for run in (confirmed, late)] == ["cancelled", "completed"]
    await tab.open("operations")
    await tab.says("ana retried 2 runs", confirmed.id)


async def test_a_tool_is_paused_with_a_banner_on_every_page(team, tab):
    await tab.button("Pause…").click()
    await tab.field("Only this tool").fill("pay_invoice")
    await tab.field("Reason").fill("The bank doubles transfers")
    await tab.look("pause-dialog")
    await tab.confirm("Pause", "This will hold the tool “Pay invoice”", "Paused: the tool")
    (pause,) = [each for each in await team.client.pauses() if not each.run_id]
    assert (pause.tool, pause.name, pause.by) == ("pay_invoice", None, "ana")
    await tab.says("ana paused the tool")
    await tab.look("operations")
    await tab.open("inbox")
    await expect(tab.page.locator("#paused")).to_contain_text("The bank doubles transfers")
    await tab.page.get_by_role("link", name="Details").click()
    await tab.button("Resume…").click()
    await tab.confirm("Resume", "lifts the pause", "Resumed.")
    await tab.says("Nothing is paused.", "ana resumed the tool")
    assert pause not in await team.client.pauses()


async def test_someone_signs_out_and_a_viewer_can_only_look(team, tab):
    await tab.button("ana").click()
    await expect(tab.dialog).to_contain_text("You may view, decide requests, and operate runs.")
    await tab.look("account")
    await tab.button("Sign out").click()
    await tab.page.reload()
    await tab.field("Token").fill(VIEW_TOKEN)
    await tab.button("Sign in").click()
    await tab.says("Nothing is paused.")
    await expect(tab.button("Pause…")).to_have_count(0)
    await tab.show(team.asked)
    await tab.says("You may look at this request, but not decide it.")
    await expect(tab.button("Approve")).to_have_count(0)
    await tab.open("run", run_id="settling")
    await tab.says("Waiting for the event")
    await expect(tab.button("Cancel…")).to_have_count(0)
    await tab.page.goto(f"{team.url}#token={TOKEN}")
    await tab.name_oneself("ana")


async def test_one_console_covers_its_task_queues_and_no_other(team):
    async def queues(**query):
        runs = (await team.http.get("runs", params={"limit": 1000} | query)).json()["runs"]
        return {run["task_queue"] for run in runs}

    assert await queues() == {team.client.task_queue, team.other.task_queue}
    assert await queues(task_queue=team.other.task_queue) == {team.other.task_queue}
    outsider = await Client(team.client.temporal, "elsewhere").start("pay")
    cancel = {"action": "cancel", "by": "ana", "run_ids": [outsider.id, "careless"]}
    errors = [r["error"] for r in (await team.http.post("operations", json=cancel)).json()["runs"]]
    assert errors == [f"There is no run {outsider.id!r} here.", "Run careless has already ended."]
    pause = {"action": "pause", "by": "ana", "task_queue": "elsewhere"}
    assert (await team.http.post("pauses", json=pause)).status_code == 400


async def test_an_empty_console_fills_pages_and_acts_on_more_than_one_page(team, browser):
    client = Client(team.client.temporal, unique("no-worker"))
    async with (
        serving(client, port=0, proxies=["127.0.0.1"], operators=["sre"]) as url,
        await browser.new_page(
            viewport=PHONE,
            extra_http_headers={"X-Forwarded-User": "bo", "X-Forwarded-Groups": "sre"},
        ) as page,
    ):
        tab = Tab(page, url)
        for name, said in [
            ("inbox", "Nothing is waiting"),
            ("history", "No decisions yet"),
            ("operations", "Nobody has acted on a run yet."),
            ("runs", "No runs yet"),
        ]:
            await tab.open(name)
            await tab.says(said)
            await tab.look(f"empty-{name}")
        runs = await asyncio.gather(*(client.start("idle") for _ in range(52)))
        await tab.says("1 to 50 of 52")
        await page.get_by_role("link", name="Older").click()
        await expect(page.locator(".runs > li")).to_have_count(2)
        await tab.button("Cancel…").click()
        await tab.confirm("Cancel 52 runs", "Show more (47 left)", "Told to stop: 52 runs.")
    assert sorted(id for sent in tab.posted for id in sent["run_ids"]) == sorted(r.id for r in runs)
    assert tab.faults == []
