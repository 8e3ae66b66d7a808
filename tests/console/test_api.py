"""The JSON API, as a chat bot uses it."""

import pytest

from surefoot import Client
from surefoot.console import index, serving
from surefoot.history.audit import AuditReader
from tests.console import shop
from tests.console.conftest import TOKEN, http_client
from tests.support import request, until

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_bot_finds_a_request_reads_it_and_approves(console, ledger):
    run = await console.client.start(shop.support, shop.TASK, id="退款/../a b?c#d&e=%2F")

    async def listed():
        lines = (await console.http.get("requests")).json()["requests"]
        return next((line for line in lines if line["run_id"] == run.id), None)

    line = await until(listed)
    which = {"run_id": run.id, "id": line["id"]}
    view = (await console.http.get("request", params=which)).json()
    assert (view["request"]["reason"], view["effect"]) == (shop.WHY, "irreversible")
    assert [step["name"] for step in view["steps"]] == ["get_order", "check_photos"]

    decision = which | {"by": "ana", "approved": True, "revision": 0}
    assert (await console.http.post("decisions", json=decision)).status_code == 200
    await run.result()
    again = await console.http.post("decisions", json=decision | {"by": "bo"})
    assert (again.status_code, "already approved by ana" in again.text) == (409, True)
    assert (await console.http.get("request", params=which)).json()["decided"]["by"] == "ana"
    assert ledger.entries == [("refund", 20417, "79.00")]


async def test_a_decision_that_could_be_misread_changes_nothing(console, ledger):
    run, asked = await console.asks("refund", order_id=1, amount="5")
    approval = {"by": "ana", "approved": True, "revision": 0}
    for decision, status, advice in [
        (approval | {"arg": {"amount": "1"}}, 400, "arg"),
        (approval | {"approved": "false"}, 400, "approved"),
        (approval | {"revision": None}, 400, "revision"),
        (approval | {"by": " "}, 400, "who decides"),
        (approval | {"by": "a" * 201}, 400, "200"),
        (approval | {"happened": True}, 400, "exactly one"),
        (approval | {"approved": False, "args": {"amount": "1"}}, 400, "only with an approval"),
        (approval | {"reason": "x" * 1_000_000}, 413, "bytes"),
        (approval | {"revision": 1}, 409, "edited after"),
        (approval | {"args": {"amount": "-1"}}, 409, "greater than 0"),
        (approval | {"id": "req-nothing"}, 409, "no request"),
        (approval | {"run_id": "nothing"}, 404, "no run"),
        ({"by": "ana", "answer": True}, 409, "approve or reject"),
    ]:
        refused = await console.decide(asked, **decision)
        assert (refused.status_code, advice in refused.json()["error"]) == (status, True), advice
    opening = f'{{"run_id":"{run.id}","id":"{asked.id}","by":"ana","approved":true,"revision":0'
    for body, advice in [
        (opening + ',"args":{"amount":12345678901234567.89}}', "would be rounded"),
        (opening + ',"args":{"amount":1e999}}', "would be rounded"),
        (opening + ',"args":{"amount":NaN}}', "not JSON"),
        (opening, "not JSON"),
        ("[" * 100_000, "not JSON"),
    ]:
        json = {"content-type": "application/json"}
        refused = await console.http.post("decisions", content=body, headers=json)
        assert (refused.status_code, advice in refused.json()["error"]) == (400, True), advice
    assert (await run.pending(), ledger.entries) == ([asked], [])


async def test_a_signed_request_is_not_decided_here(console):
    run, asked = await console.asks("delete_customer", email="a@example.com")
    refused = await console.decide(asked, by="ana", approved=True, revision=0)
    assert (refused.status_code, "--key" in refused.text) == (403, True)
    assert await run.pending() == [asked]


async def test_a_run_is_sent_again_only_when_it_has_changed(console):
    run = await console.client.start(shop.book_delivery)
    asked = await request(run)
    which = {"run_id": run.id}
    seen = {"if-none-match": (await console.http.get("run", params=which)).headers["etag"]}
    assert (await console.http.get("run", params=which, headers=seen)).status_code == 304
    await run.answer(asked.id, True, by="ana")
    changed = await console.http.get("run", params=which, headers=seen)
    assert changed.json()["steps"][0]["waits"][0]["by"] == ["ana"]


async def test_a_large_result_is_left_out_of_the_run_and_whole_in_its_step(console):
    run = await console.client.start(shop.exports, {"sizes": [500_000]})
    await run.result()
    assert len((await console.http.get("run", params={"run_id": run.id})).content) < 3_000
    step = await console.http.get("step", params={"run_id": run.id, "number": 1})
    assert step.json()["result"]["log"] == "x" * 500_000 + "the end"


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("run", 400),
        ("run?run_id=nothing", 404),
        ("step?run_id=nothing&number=x", 400),
        ("runs?state=asleep", 400),
        ("runs?limit=1001", 400),
        ("runs?offset=-1", 400),
        ("runs?since=yesterday", 400),
        ("history?since=2031-01-02&until=2031-01-01", 400),
        ("history/export?format=xlsx", 400),
        ("live?run_id=nothing", 404),
        ("operations?run_id=nothing", 404),
        ("nothing", 404),
    ],
)
async def test_a_wrong_query_gets_an_error_in_json(console, path, status):
    refused = await console.http.get(path)
    assert (refused.status_code, list(refused.json())) == (status, ["error"])


async def test_the_runs_of_another_task_queue_are_out_of_reach(console):
    run, asked = await console.asks("refund", order_id=1, amount="5")
    other = Client(console.client.temporal, "another-queue")
    async with (
        serving(other, port=0, token=TOKEN) as url,
        http_client(url, authorization=f"Bearer {TOKEN}") as http,
    ):
        decision = {"run_id": run.id, "id": asked.id, "by": "ana", "approved": False}
        assert (await http.get("run", params={"run_id": run.id})).status_code == 404
        assert (await http.post("decisions", json=decision)).status_code == 404
        assert (await http.get("session")).json()["has_worker"] is False
    assert await run.pending() == [asked]


@pytest.mark.parametrize("limit", [("_MOST_ENDED_RUNS", 2), ("_MOST_BYTES", 6_500)])
async def test_an_index_that_is_full_drops_the_oldest_runs_and_says_so(console, monkeypatch, limit):
    monkeypatch.setattr(index, *limit)
    runs = []
    for letter in "abc":
        runs.append(await console.client.start(shop.router, letter * 2_500))
        await runs[-1].result()
    async with (
        serving(console.client, port=0, token=TOKEN) as url,
        http_client(url, authorization=f"Bearer {TOKEN}") as http,
    ):

        async def trimmed():
            found = (await http.get("runs", params={"name": "router"})).json()
            return found["coverage"]["since"] and not found["coverage"]["unread"] and found["runs"]

        listed = [run["id"] for run in await until(trimmed)]
        assert listed[0] == runs[-1].id and runs[0].id not in listed
        assert (await http.get("run", params={"run_id": runs[0].id})).status_code == 200


async def test_a_run_that_cannot_be_read_is_counted_and_hides_no_other(console, monkeypatch):
    (bad, _), (good, _) = [await console.asks("refund", order_id=n, amount="5") for n in (771, 772)]
    take = AuditReader.take

    async def failing(reader, entry):
        if reader.projection.run_id == bad.id:
            raise OSError("The payload store does not have it.")
        return await take(reader, entry)

    monkeypatch.setattr(AuditReader, "take", failing)
    async with (
        serving(console.client, port=0, token=TOKEN) as url,
        http_client(url, authorization=f"Bearer {TOKEN}") as http,
    ):

        async def searched():
            found = (await http.get("requests", params={"q": "order_id 77"})).json()
            ids = {line["run_id"] for line in found["requests"]}
            return {bad.id, good.id} <= ids and not found["coverage"]["unread"] and found

        assert (await until(searched))["coverage"]["unreadable"] == 1
