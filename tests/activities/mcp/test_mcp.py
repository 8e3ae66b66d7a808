"""MCP servers as tools: effects, sessions, faults and secrets."""

import asyncio
import importlib.util
import os
import signal
import subprocess
import sys
from datetime import timedelta

import pytest
from temporalio.worker import Replayer

from surefoot import Agent, Approval, Context, InDoubt, ToolError, Unavailable, UsageError, flow
from surefoot.mcp import MCPServer
from surefoot.temporal import SurefootPlugin
from surefoot.testing import call, serve
from tests.support import APPS, approve_all, history, request, until

SECRET = "s3cret-t0ken"
ODD = "odd name!" + "x" * 70


@pytest.fixture
def stdio(ledger):
    def make(name="shop", **options):
        env = {"LEDGER": str(ledger.path), "SHOP_TOKEN": SECRET}
        command = [sys.executable, "-S", APPS / "shop_server.py"]
        return MCPServer(name, command=command, env=env, **options)

    return make


@pytest.fixture
def http(ledger):
    class Http:
        process, port = None, 0

        def start(self, app="shop_server.py"):
            self.process = subprocess.Popen(
                [sys.executable, APPS / app, "http", str(self.port)],
                env=os.environ | {"LEDGER": str(ledger.path)},
                stdout=subprocess.PIPE,
            )
            with self.process.stdout as said:
                self.port = int(said.readline())
            return f"http://127.0.0.1:{self.port}/mcp"

        def stop(self):
            self.process.kill()
            self.process.wait()

    server = Http()
    yield server
    server.stop()


@pytest.fixture(params=["stdio", "http"])
def shop(request):
    if request.param == "stdio":
        return request.getfixturevalue("stdio")
    url = request.getfixturevalue("http").start()
    headers = {"Authorization": f"Bearer {SECRET}"}
    return lambda **options: MCPServer("shop", url=url, headers=headers, **options)


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def steps_of(run):
    await run.result()
    return (await run.trajectory()).tool_calls


async def test_annotations_count_only_for_a_trusted_server(stdio, caplog):
    wary, trusted = stdio("wary"), stdio("ours", trusted=True, tools={"fail": "read"})
    agent = Agent("a", tools=[wary, trusted])
    async with serve(agent, model=["ok"]) as client:
        run = await client.start(agent, "go")
        await run.result()
        (recorded,) = (await run.trajectory()).targets
    effects = {tool.name: tool.effect for tool in recorded.tools}
    assert {effect for name, effect in effects.items() if "wary" in name} == {"irreversible"}
    assert [effects[f"ours.{name}"] for name in ("cart", "clear", "add", "die", "fail")] == [
        *("read", "idempotent", "write", "irreversible", "read")
    ]
    assert all(tool.untrusted == ("wary" in tool.name) for tool in recorded.tools)
    assert "ours.broken is left out" in caplog.text


async def test_odd_names_and_equal_names_reach_the_right_server(stdio):
    one, two = (stdio(name, tools={ODD: "read"}) for name in ("one", "two"))
    agent = Agent("a", tools=[one[ODD], two[ODD]])

    def model(messages, body):
        names = [tool["function"]["name"] for tool in body["tools"]]
        assert all(len(name) <= 64 and name.replace("_", "").isalnum() for name in names)
        calls = [call(names[0], root=[[]]), call(names[1], root=[]), call(names[1], root=[5])]
        return calls if len(messages) == 1 else "ok"

    async with serve(agent, model=model) as client:
        steps = await steps_of(await client.start(agent, "go"))
    assert [(step.tool[:4], step.result) for step in steps] == [
        *(("one.", "odd name!"), ("two.", "odd name!"), ("two.", None))
    ]
    assert "Invalid arguments" in steps[2].error


def shopping(server):
    @flow
    async def buy(ctx: Context, items: list[str]) -> dict:
        for item in items:
            await ctx.call(server["add"], item=item)
        return await ctx.call(server["cart"])

    return buy


async def test_each_run_has_a_session_of_its_own(shop):
    buy = shopping(shop(trusted=True))
    async with serve(buy) as client:
        runs = [await client.start(buy, [f"{who}1", f"{who}2"]) for who in "ab"]
        carts = [(await run.result()).output for run in runs]
        assert [cart["items"] for cart in carts] == [["a1", "a2"], ["b1", "b2"]]
        if carts[0]["pid"] != carts[1]["pid"]:
            await until(lambda: not any(is_alive(cart["pid"]) for cart in carts))


@pytest.mark.parametrize(
    ("options", "last"),
    [
        ({"session": "caller"}, ["ana", "ana"]),
        ({"session": "worker"}, ["ana", "bo", "ana"]),
        ({"session": "caller", "max_sessions": 1}, ["ana"]),
    ],
)
async def test_sessions_can_be_shared(stdio, options, last):
    buy = shopping(stdio(trusted=True, **options))
    async with serve(buy) as client:
        for who in ("ana", "bo", "ana"):
            cart = (await (await client.start(buy, [who], caller={"user": who})).result()).output
    assert cart["items"] == last and not is_alive(cart["pid"])


async def test_runs_beyond_the_most_sessions_take_turns(stdio):
    buy = shopping(stdio(trusted=True, max_sessions=1))
    async with serve(buy) as client:
        runs = await asyncio.gather(*(client.start(buy, []) for _ in range(4)))
        assert len({(await run.result()).output["pid"] for run in runs}) == 4


@pytest.mark.parametrize("how", ["killed", "idle"])
async def test_a_process_that_ends_during_an_approval_is_started_again(stdio, ledger, how):
    idle = timedelta(milliseconds=50) if how == "idle" else timedelta(hours=1)
    agent = Agent("a", tools=[stdio(tools={"cart": "read"}, idle_timeout=idle)])
    async with serve(
        agent, model=[call("shop.cart"), call("shop.add", item="tea"), "ok"]
    ) as client:
        run = await client.start(agent, "go")
        asked = await request(run)
        pid = (await run.trajectory()).tool_calls[0].result["pid"]
        if how == "killed":
            os.kill(pid, signal.SIGKILL)
        await until(lambda: not is_alive(pid))
        await run.approve(asked.id, by="ana")
        assert [step.status for step in await steps_of(run)] == ["ok", "ok"]
    assert ledger.entries == [("added", "tea")]


@pytest.mark.parametrize("comes_back", ["before", "after", False])
async def test_a_server_that_goes_during_an_approval_puts_nothing_in_doubt(
    http, ledger, comes_back
):
    patience = None if comes_back else timedelta()
    shop = MCPServer("shop", url=http.start(), tools={"cart": "read"}, retry_for=patience)
    async with serve(
        agent := Agent("a", tools=[shop]),
        model=[call("shop.cart"), call("shop.add", item="tea"), "ok"],
    ) as client:
        run = await client.start(agent, "go")
        asked = await request(run)
        http.stop()
        if comes_back == "before":
            http.start()
        await run.approve(asked.id, by="ana")
        if comes_back == "after":
            await anext(e async for e in run.events(live=False) if e.type == "wait_started")
            http.start()
        _, added = await steps_of(run)
    assert ledger.entries == [("added", "tea")] * bool(comes_back)
    assert added.status == ("ok" if comes_back else "error")
    assert comes_back or "did not run the call" in added.error


async def test_a_write_whose_server_dies_is_in_doubt_and_not_repeated(shop, ledger):
    agent = Agent("a", tools=[shop()])
    async with serve(agent, model=[call("shop.die"), "ok"]) as client:
        run = await client.start(agent, "go")
        await run.approve((await request(run)).id, by="ana")
        doubt = await request(run)
        assert doubt.kind == "in_doubt" and "gave no result" in doubt.reason
        await run.resolve(doubt.id, by="ana", happened=True)
        await run.result()
    assert ledger.entries == ["died"]


async def test_a_read_is_tried_again_and_a_silent_server_times_out(stdio, ledger):
    hang = {"effect": "write", "timeout": timedelta(seconds=1)}
    tools = {"die": {"effect": "read", "retries": 1}, "cart": "read", "hang": hang}
    agent = Agent("a", tools=[stdio(tools=tools)])
    script = [call("shop.die"), call("shop.cart"), call("shop.hang"), "ok"]
    async with serve(agent, model=script) as client:
        died, _, hung = await steps_of(await client.start(agent, "go"))
    assert (died.status, hung.status, ledger.entries) == ("error", "unknown", ["died", "died"])


@pytest.mark.parametrize(
    ("effect", "options", "status"),
    [
        ("write", {}, "unknown"),
        ("write", {"doubt_errors": True}, "unknown"),
        ("write", {"doubt_errors": False}, "error"),
        ("idempotent", {}, "error"),
        ("read", {}, "error"),
    ],
)
async def test_an_error_result_leaves_a_write_in_doubt_by_default(stdio, effect, options, status):
    agent = Agent("a", tools=[stdio(tools={"fail": effect}, **options)])
    async with serve(agent, model=[call("shop.fail"), "ok"]) as client:
        (step,) = await steps_of(await client.start(agent, "go"))
    assert (step.status, step.attempts) == (status, 1) and "Out of stock" in step.error


def paying(server, tool="pay"):
    """A flow that believes a `ToolError`, and so tries once more."""

    @flow(tools=[server])
    async def settle(ctx: Context, args: dict) -> str:
        for _ in range(2):
            try:
                return str(await ctx.call(server[tool], **args))
            except InDoubt:
                return "in doubt"
            except ToolError as error:
                said = str(error)
        return said

    return settle


async def outcomes(settle, ledger, cases):
    """For each set of arguments, the flow's output and the number of payments that it made."""
    found = []
    async with serve(settle) as client:
        for args in cases:
            before = len(ledger.entries)
            result = await (await client.start(settle, args)).result()
            found.append((result.output, len(ledger.entries) - before))
    return found


@pytest.mark.parametrize("options", [{}, {"doubt_errors": False}])
async def test_no_json_rpc_error_proves_that_a_write_did_not_run(shop, ledger, options):
    cases = [{"code": code} for code in (-32602, -32601, -32600, -32603)]
    settle = paying(shop(tools={"pay": "write"}, **options))
    assert await outcomes(settle, ledger, cases) == [("in doubt", 1)] * len(cases)


async def test_a_status_that_can_follow_the_payment_leaves_it_in_doubt(http, ledger):
    cases = [
        *({"status": status, "code": -32602} for status in (400, 401, 403, 404, 413, 429)),
        *({"status": status, "bare": True} for status in (400, 403, 404, 500)),
        {"status": 400, "code": -32602, "no_id": True},
        {"status": 404, "bare": True, "end_session": True},
    ]
    settle = paying(MCPServer("shop", url=http.start(), tools={"pay": "write"}))
    assert await outcomes(settle, ledger, cases) == [("in doubt", 1)] * len(cases)


async def test_a_write_that_http_turns_away_is_not_in_doubt(http, ledger):
    cases = [{"turn_away": status} for status in (401, 405, 413, 429)]
    cases.append({"turn_away": 403, "challenge": 'Bearer error="insufficient_scope"'})
    settle = paying(MCPServer("shop", url=http.start(), tools={"pay": "write"}))
    for args, (said, paid) in zip(cases, await outcomes(settle, ledger, cases), strict=True):
        assert f"did not run the call: HTTP {args['turn_away']}" in said and not paid


async def test_one_approval_pays_once_when_the_answer_looks_like_an_expired_session(http, ledger):
    agent = Agent("a", tools=[MCPServer("shop", url=http.start())])
    script = [call("shop.pay", status=404, bare=True, end_session=True), "ok"]
    async with serve(agent, model=script) as client:
        run = await client.start(agent, "go")
        await run.approve((await request(run)).id, by="ana")
        await until(lambda: ledger.entries)
        doubt = await request(run)
        assert doubt.kind == "in_doubt"
        await run.resolve(doubt.id, by="ana", happened=True)
        await run.result()
    assert ledger.entries == ["paid"]


async def test_a_tool_of_the_official_sdk_that_fails_after_paying_is_in_doubt(http, ledger):
    cases = [{"then": "raise"}, {"then": "miss the schema"}]
    # The client resends a call by itself after -32020, which means that headers were wrong.
    cases += [{"then": "pass on", "code": code} for code in (-32602, -32601, -32020)]
    settle = paying(MCPServer("maths", url=http.start("sdk_server.py"), tools={"pay": "write"}))
    assert await outcomes(settle, ledger, cases) == [("in doubt", 1)] * len(cases)


@pytest.mark.parametrize(
    ("tool", "args", "result"), [("pay_in", {"region": "eu"}, "eu"), ("pay_later", {}, "ready")]
)
async def test_a_write_can_need_headers_or_a_second_round(http, ledger, tool, args, result):
    server = MCPServer("maths", url=http.start("sdk_server.py"), tools={tool: "write"})
    assert await outcomes(paying(server, tool), ledger, [args]) == [(str({"result": result}), 1)]


@pytest.mark.parametrize("effect", ["read", "idempotent"])
async def test_a_rejected_read_is_an_error_at_once_and_keeps_its_session(http, ledger, effect):
    tools = {"add": "write", "cart": "read", "pay": effect}
    agent = Agent("a", tools=[MCPServer("shop", url=http.start(), tools=tools)])
    cases = [(200, -32602), (200, -32601), (400, -32602), (404, -32601), (403, -32000)]
    rejected = [call("shop.pay", status=status, code=code) for status, code in cases]
    script = [call("shop.add", item="tea"), rejected, call("shop.cart"), "ok"]
    async with serve(agent, model=script) as client:
        _, *failed, cart = await steps_of(await client.start(agent, "go"))
    assert all(step.status == "error" and "No receipt" in step.error for step in failed)
    assert (ledger.entries.count("paid"), cart.result["items"]) == (len(cases), ["tea"])


@pytest.mark.parametrize("effect", ["read", "write"])
@pytest.mark.parametrize("kind", ["says-404", "says-400", "no-ping"])
async def test_a_session_is_replaced_only_when_it_has_expired(http, ledger, kind, effect):
    headers = {"Authorization": kind}
    agent = Agent(
        "a", tools=[MCPServer("shop", url=http.start(), headers=headers, tools={"add": effect})]
    )
    script = [
        call("shop.add", item="tea"),
        call("shop.add", item="gin", end_session=True),
        call("shop.add", item="rum"),
        "ok",
    ]
    async with serve(agent, model=script) as client:
        steps = await steps_of(await client.start(agent, "go"))
    assert [step.result for step in steps] == ["tea", "tea,gin", "rum"]
    assert [item for _, item in ledger.entries] == ["tea", "gin", "rum"]


async def test_secrets_reach_the_server_and_not_the_history(shop):
    agent = Agent("a", tools=[shop(tools=dict.fromkeys(["whoami", "fail", "picture"], "read"))])
    calls = [call("shop.whoami"), call("shop.fail"), call("shop.picture")]
    async with serve(agent, model=[calls, "ok"]) as client:
        run = await client.start(agent, "go")
        whoami, _, _ = await steps_of(run)
        picture = (await run.trajectory()).steps[-1].new_messages[-1]
        stored = b"".join(e.SerializeToString() for e in (await history(client, run)).events)
    assert whoami.result in ("[hidden] has 12 letters", "[hidden] has 19 letters")
    assert b"Out of stock" in stored and SECRET.encode() not in stored
    assert [image.url for image in picture.images] == ["data:image/png;base64,AAAA"]


async def test_each_caller_can_have_its_own_headers(http, ledger):
    tokens = {None: "lister", "ana": "ana-token", "bo": "bo-revoked"}

    async def headers(caller):
        return {"Authorization": tokens[caller and caller["user"]]}

    shop = MCPServer("shop", url=http.start(), headers=headers, tools={"whoami": "write"})

    @flow
    async def who(ctx: Context) -> str:
        try:
            return await ctx.call(shop["whoami"])
        except ToolError as error:
            return str(error)

    async with serve(who) as client:
        runs = [await client.start(who, caller={"user": user}) for user in ("ana", "bo", "cy")]
        ana, bo, cy = [(await run.result()).output for run in runs]
    assert ana == "[hidden] has 9 letters"
    assert "did not run the call: HTTP 401" in bo and "raised KeyError" in cy


async def test_policies_undo_and_replay_work_as_for_any_tool(stdio, ledger):
    async def take_back(ctx, item):
        await shop["add"](ctx, item=f"no {item}")

    add = {
        "effect": "write",
        "approval": Approval(when=lambda item: item == "gin"),
        "undo": take_back,
    }
    shop = stdio(tools={"add": add})

    @flow
    async def party(ctx: Context) -> None:
        async with ctx.undoing():
            await ctx.call(shop["add"], item="tea")
            await ctx.act(await ctx.turn([], tools=[shop]))
            await ctx.call(shop["nope"])

    async with serve(party, model=[call("shop.add", item="gin")]) as client:
        run = await client.start(party)
        result = await approve_all(run)
        approvers = [step.approved_by for step in (await run.trajectory()).tool_calls]
        stored = await history(client, run)
    assert "has no tool nope. It has: add, cart" in result.report
    assert approvers == [(), ("ana",), ()]
    assert [item for _, item in ledger.entries] == ["tea", "gin", "no gin", "no tea"]
    shop = stdio()
    await Replayer(workflows=[], plugins=[SurefootPlugin(party)]).replay_workflow(stored)


async def test_a_server_of_the_official_sdk_over_http(http):
    tools = {"slow_sum": "read", "release": "read", "die": "write"}
    agent = Agent("a", tools=[MCPServer("maths", url=http.start("sdk_server.py"), tools=tools)])
    replies = {"add": call("maths.slow_sum", numbers=[1, 2]), "go on": call("maths.release")}

    def model(messages):
        return replies.get(messages[0].content, call("maths.die")) if len(messages) == 1 else "ok"

    async with serve(agent, model=model) as client:
        run = await client.start(agent, "add")
        async for event in run.events():
            if event.type == "progress" and event.text == "adding":
                await client.start(agent, "go on")
        assert (await steps_of(run))[0].result == {"result": 3}
        assert (await steps_of(await client.start(agent, "die")))[0].status == "unknown"


async def test_a_worker_does_not_start_with_a_server_or_a_name_that_is_wrong(stdio, http):
    revoked = MCPServer("shop", url=http.start(), headers={"Authorization": "Bearer revoked"})
    for tools, error, said in [
        ([MCPServer("x", command=["no-such-program"])], Unavailable, "`no-such-program` runs"),
        ([MCPServer("x", command=[sys.executable, "-c", "pass"])], Unavailable, "did not list"),
        ([revoked], Unavailable, "HTTP 401. Check url= and headers="),
        ([stdio(tools={"ad": "write"})], UsageError, "no tool ad. It has: add, cart"),
        ([stdio()["ad"]], UsageError, "no tool ad. It has: add, cart"),
        ([stdio(tools={"add": "harmless"})], UsageError, "unknown effect"),
        ([stdio(), stdio()], UsageError, "2 tools named shop.add"),
    ]:
        with pytest.raises(error, match=said):
            async with serve(Agent("a", tools=tools)):
                pass


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({}, "either command"),
        ({"command": "uvx mcp-server-git"}, "takes a list"),
        ({"url": "localhost:8000"}, "must start with http"),
        ({"command": ["x"], "headers": {"a": "b"}}, "headers= with url="),
        ({"command": ["x"], "env": {"TOKEN": None}}, r"env\['TOKEN'\] must be a string"),
        ({"command": ["x"], "tools": ["add"]}, "takes a dict"),
        ({"url": "http://127.0.0.1", "headers": {"Key": "secret\n"}}, "no line break"),
        ({"url": "http://127.0.0.1", "headers": dict, "session": "worker"}, "cannot share"),
    ],
)
def test_mistakes_name_their_fix(options, fix):
    with pytest.raises(UsageError, match=fix):
        MCPServer("shop", **options)


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"surefoot\[mcp\]"):
        MCPServer("shop", command=["x"])
