"""Flows: typed calls, tasks, sub-agents and what a worker finds of them."""

import asyncio
import logging
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import pytest
from pydantic import BaseModel, Field, computed_field
from temporalio.worker import Interceptor, WorkflowInboundInterceptor, WorkflowOutboundInterceptor

from surefoot import (
    Agent,
    Approval,
    Context,
    Limits,
    SurefootError,
    ToolError,
    UsageError,
    flow,
    tool,
)
from surefoot.strategies import Single
from surefoot.testing import call, serve
from tests.support import approve_all, failed_tasks


class Invoice(BaseModel):
    number: int
    due: date


class Decision(BaseModel):
    pay: bool


@tool(effect="read", local=True)
def fetch(number: int) -> Invoice:
    if number == 13:
        raise ToolError("The scan is unreadable.")
    return Invoice(number=number, due=date(2030, 1, 1))


@flow
async def days_left(ctx: Context, number: int, today: date = date(2029, 12, 1)) -> int:
    """Count the days until an invoice is due."""
    ctx.status(f"Fetching {number}")
    invoice = await ctx.call(fetch, number)
    return (invoice.due - today).days


@pytest.mark.parametrize(
    ("task", "days"),
    [(7, 31), ("7", 31), ({"number": 7, "today": date(2029, 12, 31)}, 1), ('{"number": 7}', 31)],
)
async def test_a_task_becomes_a_flows_arguments(task, days):
    async with serve(days_left) as client:
        run = await client.start(days_left, task)
        assert (await run.result()).output == days
        types = [event.type async for event in run.events()]
    assert types == ["run_started", "status", "tool_started", "tool_finished", "run_finished"]


async def test_a_task_of_the_wrong_type_is_refused_by_client_and_worker():
    agent = Agent("a")
    async with serve(days_left, agent) as client:
        with pytest.raises(UsageError, match="number: Input should be a valid integer"):
            await client.start(days_left, {"number": "seven"})
        with pytest.raises(UsageError, match="must be a string"):
            await client.start(agent, {"question": "why"})
        id = client.task_queue
        await client.temporal.start_workflow("a", 5, id=id, task_queue=client.task_queue)
        assert "must be a string" in (await client.get(id).result()).report


async def test_a_flow_is_a_tool_and_two_agents_may_have_tools_of_one_name():
    def greeter(name):
        @tool(effect="read", name="greet")
        def greet() -> str:
            return f"hello from {name}"

        return Agent(name, instructions=name, tools=[greet])

    boss = Agent("boss", instructions="boss", tools=[greeter("x"), greeter("y"), days_left])

    def model(messages):
        if results := [message.content for message in messages if message.role == "tool"]:
            return ", ".join(results)
        if messages[0].content == "boss":
            return [call("x", task="hi"), call("y", task="hi"), call("days_left", number=13)]
        return call("greet")

    async with serve(boss, model=model, max_cached_workflows=0) as client:
        output = (await (await client.start(boss, "go")).result()).output
    assert output == "hello from x, hello from y, Error: The scan is unreadable."


async def test_an_agent_may_be_made_inside_a_flow_but_a_tool_may_not():
    @flow
    async def translate(ctx: Context, text: str) -> list[str]:
        agents = [Agent("t", instructions=to, strategy=Single()) for to in ("fr", "de")]
        return await asyncio.gather(*(ctx.run(agent, text) for agent in agents))

    @flow
    async def improvise(ctx: Context) -> None:
        await ctx.call(tool(effect="write", name="made_up")(lambda: None))

    async with serve(translate, improvise, model=lambda m: m[0].content) as client:
        assert (await (await client.start(translate, "hi")).result()).output == ["fr", "de"]
        assert "at the top of a module" in (await (await client.start(improvise)).result()).report


async def test_time_and_ids_are_the_same_on_replay(ledger):
    @tool(effect="write")
    def keep(id: str, at: datetime) -> None:
        ledger.add(id, at.isoformat())

    @flow
    async def stamp(ctx: Context) -> list[str]:
        id, at = str(ctx.uuid()), ctx.now()
        await ctx.call(keep, id=id, at=at)
        await ctx.sleep(timedelta(milliseconds=10))
        assert ctx.patched("new") and ctx.now() > at
        return [id, at.astimezone(UTC).isoformat()]

    async with serve(stamp, max_cached_workflows=0) as client:
        assert [tuple((await (await client.start(stamp)).result()).output)] == ledger.entries


async def test_a_worker_warns_of_a_flow_that_reads_the_clock(caplog):
    def stamp():
        return time.time()

    @flow
    async def careless(ctx: Context) -> float:
        return stamp()

    with caplog.at_level(logging.WARNING, "surefoot"):
        async with serve(careless, days_left):
            pass
    assert [m for m in caplog.messages if "replay" in m] == [
        "Flow careless uses time.time, which differs on replay: use ctx.now(), "
        "or move it into a tool."
    ]


@pytest.mark.timeout(400)
async def test_many_invoices_at_once_and_one_bad_one_spoils_no_other(ledger):
    @tool(effect="write")
    def book(invoice: Invoice) -> None:
        ledger.add(invoice.number)

    async def settle(ctx, number):
        try:
            invoice = await ctx.call(fetch, number=number)
            if (await ctx.ask(f"Pay invoice {invoice.number}?", output=Decision)).pay:
                await ctx.call(book, invoice=invoice)
        except SurefootError:
            return number

    @flow(limits=Limits(max_tokens=5_000_000))
    async def month_end(ctx: Context) -> list[int]:
        return [n for n in await asyncio.gather(*(settle(ctx, n) for n in range(1, 121))) if n]

    def model(messages):
        return "no idea" if any(m.content == "Pay invoice 77?" for m in messages) else {"pay": True}

    async with serve(month_end, model=model) as client:
        run = await client.start(month_end)
        assert (await run.result()).output == [13, 77]
        assert not await failed_tasks(client, run)
    assert sorted(ledger.entries) == [n for n in range(1, 121) if n not in (13, 77)]


@pytest.mark.parametrize(("width", "eager"), [(20, 20), (50, 32)])
async def test_a_wide_run_leaves_room_for_the_calls_that_a_worker_polls_for(width, eager):
    asked = []

    class Calls(WorkflowOutboundInterceptor):
        def start_activity(self, input):
            asked.append(not input.disable_eager_execution)
            return super().start_activity(input)

    class Runs(WorkflowInboundInterceptor):
        def init(self, outbound):
            super().init(Calls(outbound))

    class Observer(Interceptor):
        def workflow_interceptor_class(self, input):
            return Runs

    @tool(effect="read")
    async def look(number: int) -> None: ...

    @flow
    async def wide(ctx: Context) -> None:
        await asyncio.gather(*(ctx.call(look, number=n) for n in range(width)))

    async with serve(wide, interceptors=[Observer()]) as client:
        assert (await (await client.start(wide)).result()).status == "completed"
    assert asked == [True] * eager + [False] * (width - eager)


ONE_FILE = """
import time
import openai, opentelemetry.sdk.trace, socket
import surefoot
from surefoot import Context, Limits, flow, tool
from datetime import timedelta

@tool(effect="read")
def stare() -> None:
    time.sleep(600)

@flow(limits=Limits(deadline=timedelta(seconds=2)))
async def job(ctx: Context) -> None:
    await ctx.call(stare)

if __name__ == "__main__":
    print(surefoot.run_sync(job).stop_reason)
"""


def test_one_file_runs_whatever_it_imports_and_ends_despite_a_stuck_read(tmp_path):
    (tmp_path / "workflows.py").write_text(ONE_FILE)
    command = [sys.executable, "workflows.py"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True, timeout=100) == "deadline\n"


async def test_a_flow_goes_on_after_a_task_group_has_failed(caplog):
    @flow
    async def tolerant(ctx: Context) -> int:
        with suppress(ExceptionGroup):
            async with asyncio.TaskGroup() as group:
                group.create_task(ctx.call(fetch, 13))
        return await ctx.ask("How many?", output=int)

    @flow
    async def outer(ctx: Context) -> int:
        return await ctx.run(tolerant)

    async with serve(outer, model=["5"]) as client:
        assert (await (await client.start(outer)).result()).output == 5
    assert "uses asyncio.TaskGroup, which differs on replay" in caplog.text


class Filter(BaseModel):
    region: str = "all"


@pytest.mark.parametrize("task", [Filter(region="eu"), {"only": {"region": "eu"}}])
async def test_an_object_of_arguments_is_not_taken_for_a_model_of_defaults(task):
    @flow
    async def purge(ctx: Context, only: Filter) -> str:
        return only.region

    async with serve(purge) as client:
        assert (await (await client.start(purge, task)).result()).output == "eu"


class Renamed(BaseModel):
    cents: int = Field(default=0, serialization_alias="amountInCents")


class Totalled(BaseModel, extra="forbid"):
    cents: int

    @computed_field
    def dollars(self) -> float:
        return self.cents / 100


async def test_models_that_write_what_they_cannot_read_arrive_whole():
    def who(a: Renamed):
        return ["ana"] if a.cents else []

    @tool(effect="write", approval=Approval(approvers=who))
    def echo(a: Renamed, b: Totalled) -> tuple[Renamed, Totalled]:
        return a, b

    @flow
    async def relay(ctx: Context, a: Renamed, b: Totalled) -> tuple[Renamed, Totalled]:
        return await ctx.call(echo, a, b)

    a, b = Renamed(cents=5), Totalled(cents=7)
    async with serve(relay) as client:
        assert (await approve_all(await client.start(relay, {"a": a, "b": b}))).output == (a, b)
