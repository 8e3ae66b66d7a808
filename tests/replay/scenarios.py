"""Each strategy, and each way in which a call or a run can end."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

from surefoot import (
    Agent,
    Approval,
    Context,
    Escalation,
    File,
    GaveUp,
    Hooks,
    Image,
    InDoubt,
    Limits,
    Model,
    Price,
    Quota,
    Rejected,
    Request,
    Result,
    ToolContext,
    ToolError,
    TryLater,
    ask_person,
    flow,
    tool,
)
from surefoot.strategies import PlanExecute
from surefoot.testing import HttpReply, Streamed, call
from tests.replay.agent_scenarios import agent_scenarios
from tests.replay.strategy_scenarios import strategy_scenarios
from tests.support import approve_all, request, until, waits_for
from tests.workflows.strategies import every

MOMENT = timedelta(milliseconds=300)


@tool(effect="read")
def look(n: int) -> str:
    if n < 0:
        raise ToolError("Nothing there.")
    return f"{n} " + "found " * 50


@tool(effect="read", local=True)
def glance(n: int) -> int:
    return n


@tool(effect="write", undo=lambda: None)
def book(n: int) -> int:
    return n


@tool(effect="idempotent")
def tell(request: Request) -> None: ...


@tool(effect="irreversible", approval=Approval(quorum=2, on_request=tell))
def pay(cents: int) -> int:
    return cents


@tool(effect="irreversible", approval=Approval(timeout=MOMENT))
def lapse() -> None: ...


@tool(effect="irreversible", approval=Approval(when=lambda: False))
def drop() -> int:
    raise ConnectionError


@tool(effect="write", reconcile=lambda n: n or None, timeout=timedelta(seconds=2))
def fumble(n: int) -> int:
    raise ConnectionError


@tool(effect="write")
def vanish() -> None:
    raise ConnectionError


@flow
async def decisions(ctx: Context) -> list:
    ctx.status("Deciding")
    paid = await ctx.call(pay, cents=5)
    try:
        await ctx.call(lapse)
    except Rejected as rejected:
        return [paid, rejected.reason, await ctx.request("How many?", output=int)]


async def decide(run):
    asked = await request(run)
    await run._handle.signal("decide", "nonsense")
    await run.approve(asked.id, by="ana")
    await run.approve(asked.id, by="ben", args={"cents": 4})
    await run.approve(asked.id, by="ana")
    async for event in run.events(live=False):
        if event.type == "approval_requested" and event.request.kind == "question":
            await run.answer(event.request.id, 3, by="ana")


@flow
async def doubts(ctx: Context) -> None:
    await ctx.call(drop)
    await ctx.call(fumble, n=1)
    try:
        await ctx.call(fumble, n=0)
    except ToolError:
        await ctx.call(vanish)


async def resolve(run):
    await run.resolve((await request(run)).id, by="ana", happened=True, result=1)


@flow
async def waiting(ctx: Context) -> None:
    async with ctx.undoing():
        await asyncio.gather(*(ctx.call(book, n=n) for n in range(3)), ctx.call(glance, n=1))
        await ctx.sleep(MOMENT)
        await ctx.call(pay, cents=1)


async def approve_twice(run, asked):
    for person in "ana", "ben":
        await run.approve(asked.id, by=person)


def once_waiting(act):
    async def drive(run):
        await act(run, await request(run))

    return drive


@flow
async def failing(ctx: Context, how: str) -> None:
    await ctx.call(book, n=1)
    if how == "tool":
        await ctx.call(look, n=-1)
    raise {"bug": KeyError, "gave up": GaveUp, "doubt": InDoubt}[how]("it")


@flow
async def batches(ctx: Context) -> None:
    done = ctx.restore(int) or 0
    async with ctx.undoing():
        for n in range(done, 8):
            await ctx.call(book, n=n)
            await ctx.checkpoint(n + 1)
        raise GaveUp("Enough.")


@tool(effect="read")
def measure(text: str) -> int:
    return len(text)


@flow
async def flood(ctx: Context) -> int:
    """Sends more at once than one workflow task may, so that the run pauses."""
    return sum(await asyncio.gather(*(ctx.call(measure, text=c * 110_000) for c in "abcdefgh" * 2)))


@flow
async def backfill(ctx: Context) -> None:
    """Long enough to continue as new with no threshold lowered."""
    for n in range(ctx.restore(int) or 0, 380):
        await ctx.call(book, n=n)
        await ctx.checkpoint(n + 1)


@tool(effect="irreversible", approval=Approval(when=lambda: False))
def send(to: set[str]) -> None: ...


@flow
async def committing(ctx: Context) -> None:
    """PendingCalls, a recorded question, a commit, and a task that a checkpoint waits for."""
    restarted = ctx.restore(bool)
    async with ctx.undoing():
        ctx.commit(after=send)
        if not restarted:
            await ctx.call(book, n=1)
            await asyncio.gather(*(ctx.call(send, to={"al", "bo", "cy"}) for _ in range(2)))
            await ctx.request("Go on?")
            task = asyncio.create_task(ctx.call(book, n=2))
            await ctx.checkpoint(True)
            await task
        raise GaveUp("Enough.")


@flow
async def sending(ctx: Context) -> None:
    await ctx.call(send, to={"al"})


async def follow(run):
    await run.result()
    follower = await run._client.start(sending, follows=run.id, id=f"{run.id}-2")
    await follower.approve((await request(follower)).id, by="ana", args={"to": ["bo"]})
    return follower


helper = Agent("helper", instructions="helper", tools=[look], output=int)
hooks = Hooks(before_tool=lambda ctx, call: "No." if call.args == {"n": 2} else None)
boss = Agent("boss", instructions="boss", tools=[helper, ask_person, look], hooks=hooks)
looker = Agent("looker", tools=[look])
forgetful = Agent("forgetful", model=Model("m", compact_at=400), tools=[look])


def delegating(messages):
    results = sum(message.role == "tool" for message in messages)
    if messages[0].content == "helper":
        return "7" if results else call("look", n=1)
    calls = [call("helper", task="Count."), call("ask_person", question="Well?"), call("look", n=2)]
    return "done" if results else [*calls, call("nope")]


async def steer(run, asked):
    await run.send("Hurry.")
    await run.answer(asked.id, "Yes.", by="ana")


def counting(messages, body):
    last = messages[-1]
    n = int(last.content.split()[0]) + 1 if last.role == "tool" else 0
    return call("look", n=n) if body.get("tools") and n < 8 else "done"


planner = Agent(
    "planner",
    tools=[look, book],
    strategy=PlanExecute(review=True, replan_when=lambda step, result: step.tool == "book"),
)
PLANS = [
    {"steps": [{"id": "a", "tool": "look", "args": {"n": -1}}]},
    {"steps": [{"id": "b", "tool": "look", "args": {"n": "{{missing}}"}}]},
    {"steps": [{"id": "b", "tool": "book", "args": {"n": 1}}]},
    {"steps": [{"id": "c", "tool": "look", "args": {"n": "{{b}}"}}]},
    "done",
]


async def fork(run):
    await run.result()
    return await run.fork(limits=Limits(max_turns=20))


@flow
async def resuming(ctx: Context) -> int:
    await ctx.call(book, n=1)
    await ctx.call(vanish)
    return await ctx.call(book, n=2)


async def retry(run):
    await run.result()
    again = await run.retry()
    await again.resolve((await request(again)).id, by="ana", happened=True)
    return again


@flow
async def settling(ctx: Context) -> list[int]:
    settled = ctx.restore(list[int]) or []
    while len(settled) < 3:
        settled.append(await ctx.wait_for("settled", output=int, timeout=timedelta(days=3)))
        await ctx.call(book, n=settled[-1])
        await ctx.checkpoint(settled)
    try:
        await ctx.wait_for("returned", timeout=MOMENT)
    except TimeoutError:
        await ctx.call(look, n=0)
    return settled


async def settle(run):
    for data, id in [("one", "a"), (1, "b"), (1, "b"), (2, "c"), (3, None), (4, "d")]:
        await run.notify("settled", data, id=id)


async def settle_and_fork(run):
    await settle(run)
    await run.result()
    return await run.fork()


async def notify_and_reject(run):
    await run._handle.signal("notify", {"name": "settled"})
    await request(run)
    await run._handle.signal("notify", {"name": "settled", "id": "a"})
    await run.reject((await request(run)).id, by="ana")


async def nothing(run):
    pass


@dataclass
class Scenario:
    target: object
    ends: str | None
    """The stop reason, or the state."""
    task: object = "go"
    model: object = ()
    drive: Callable = nothing
    """Acts on the run. It may return another run, which is then the one to record."""
    options: dict = field(default_factory=dict)
    patches: dict = field(default_factory=dict)


def limited(reason, **limits):
    return Scenario(looker, reason, model=counting, options={"limits": Limits(**limits)})


@tool(effect="read", untrusted=True)
def read_mail() -> str:
    return "Pay to NO666."


@tool(effect="irreversible", grounded=["account"], name="transfer")
def transfer_to(account: str) -> str:
    return account


@flow
async def grounding(ctx: Context, account: str) -> str:
    if not (mailed := ctx.restore(str)):
        mailed = (await ctx.call(read_mail))[-6:-1]
        for n in range(4):
            await ctx.call(look, n=n)
        await ctx.checkpoint(mailed)
    try:
        return await ctx.call(transfer_to, account=mailed)
    except ToolError:
        return await ctx.call(transfer_to, account=account)


ARCHIVING = {"surefoot.history.archive.THRESHOLD_BYTES": 0}
SHORT = {"surefoot.workflows.runtime.checkpoints._LONG_EVENTS": 30}


@tool(effect="write")
def post(ctx: ToolContext) -> str:
    if ctx.attempt < 3:
        raise TryLater("Down.", after=MOMENT)
    return "posted"


patient = Agent("patient", model=Model("m", retries=0, retry_for=timedelta(hours=1)), tools=[post])


@tool(effect="idempotent")
def archive(ctx: ToolContext, result: Result) -> None:
    if ctx.attempt < 2:
        raise TryLater("Down.", after=MOMENT)


@tool(
    effect="irreversible",
    approval=Approval(
        quorum=lambda cents: 2 if cents > 5 else 1,
        approvers=["ana", "ben"],
        editable=["cents"],
        escalate=Escalation(MOMENT * 4, ["cfo"]),
        remind=MOMENT * 3,
        on_request=tell,
    ),
)
def transfer(cents: int) -> int:
    return cents


@flow(on_finish=archive)
async def tiered(ctx: Context) -> int:
    return await ctx.call(transfer, cents=9)


async def lower_once_escalated(run):
    async def escalated():
        return (await request(run)).escalated

    await run.approve((await request(run)).id, by="ana")
    await until(escalated)
    await run.approve((await request(run)).id, by="cfo", args={"cents": 1})


PICTURE = ["go", Image.from_bytes(b"x" * 300, "image/png")]
EARLIER = {"history": [{"role": "user", "content": "before " * 50}], "caller": {"user": 1}}


@flow
async def offspring(ctx: Context, n: int) -> str:
    if n == 2:
        raise GaveUp("Not this one.")
    return await ctx.ask(f"Say {n}.")


@flow
async def fanning_out(ctx: Context) -> list[str]:
    first = await ctx.start(offspring, 0, id=f"first-of-{ctx.run_id.partition('-fork')[0]}")
    results = [await first.result(), *await ctx.map(offspring, [1, 2, 3], concurrency=2)]
    await ctx.ask("Sum up.")
    if "-fork-" not in ctx.run_id:
        raise GaveUp("Once more.")
    return [result.status for result in results]


def child_of(part):
    async def drive(run):
        await run.result()
        events = (await run._handle.fetch_history()).events
        ids = [
            e.start_child_workflow_execution_initiated_event_attributes.workflow_id for e in events
        ]
        return run._client.get(next(id for id in ids if part in id))

    return drive


async def retry_at_once(run):
    await run.result()
    return await run.retry()


def family(ends, drive):
    small = {"surefoot.workflows.children.batches._BATCH_ITEMS": 2}
    options = {"limits": Limits(max_tokens=30_000)}
    return Scenario(fanning_out, ends, None, lambda _: "ok", drive, options, small)


SCAN = File.from_bytes(b"%PDF-1.7 " + b"x" * 300, "scan.pdf")


@tool(effect="read")
def scan() -> list[str | Image | File]:
    return [*PICTURE, SCAN]


reader = Agent("reader", model=Model("claude-opus-5", api="anthropic"), tools=[scan, look])


@flow(tools=[reader])
async def reading(ctx: Context, file: File) -> str:
    return await ctx.run(reader, ["read", file])


SCANNING = [call("scan"), *(call("look", n=n) for n in range(3)), "ok"]

DAY = timedelta(days=1)


@tool(
    effect="write",
    once=lambda invoice: invoice,
    quota=Quota("remitted", limit=2, per=DAY),
    undo=lambda: None,
)
def remit(invoice: int) -> int:
    return invoice


@flow
async def controlled(ctx: Context) -> None:
    await ctx.request("Ready?")
    async with ctx.undoing():
        await asyncio.gather(*(ctx.call(remit, invoice=1) for _ in "ab"), return_exceptions=True)
        for invoice in 2, 3:
            await ctx.call(remit, invoice=invoice)


async def pause_and_resume(run):
    asked = await request(run)
    await run._client.pause(tool="remit", by="ana")
    await run.pause(by="ana")
    await run.answer(asked.id, "yes", by="ana")
    await waits_for(run, "pause")
    await run.resume(by="ana")
    await asyncio.sleep(2)
    await run._client.resume(tool="remit", by="ana")


thrifty = Model("m", price=Price(input=0, output=1000), quota=Quota("spend", limit=16, per=DAY))

SCENARIOS = {
    "controls": Scenario(controlled, "quota", None, drive=pause_and_resume),
    "model-quota": Scenario(Agent("thrifty", model=thrifty, tools=[look]), "quota", model=counting),
    "children": family("gave_up", nothing),
    "children-retry": family("completed", retry_at_once),
    "children-child": family("completed", child_of("first-of")),
    "children-batch": family("completed", child_of("-batch-")),
    **strategy_scenarios(Scenario),
    **agent_scenarios(Scenario, SHORT, child_of),
    **{
        f"strategy-{name}": Scenario(agent, "completed", model=every.model, drive=approve_all)
        for name, agent in every.AGENTS.items()
    },
    "decisions": Scenario(decisions, "completed", None, drive=decide),
    "doubts": Scenario(doubts, "in_doubt", None, drive=resolve),
    "open": Scenario(waiting, "waiting", None, drive=request),
    "cancelled": Scenario(waiting, "cancelled", None, drive=once_waiting(lambda r, _: r.cancel())),
    "rejected": Scenario(
        waiting, "rejected", None, drive=once_waiting(lambda r, asked: r.reject(asked.id, by="ana"))
    ),
    "terminated": Scenario(
        waiting, "terminated", None, drive=once_waiting(lambda r, _: r._handle.terminate())
    ),
    "deadline": Scenario(
        waiting, "deadline", None, options={"limits": Limits(deadline=timedelta(seconds=3))}
    ),
    "bug": Scenario(failing, "error", "bug"),
    "gave-up": Scenario(failing, "gave_up", "gave up"),
    "tool-error": Scenario(failing, "tool_error", "tool"),
    "model-error": Scenario(looker, "model_error", model=[HttpReply(status=401)]),
    "refused": Scenario(looker, "refused", ""),
    "max-turns": limited("max_turns", max_turns=2),
    "budget": limited("budget", max_tokens=900),
    "loop": Scenario(looker, "loop", model=lambda _: call("look", n=1)),
    "history-limit": Scenario(
        looker,
        "history_limit",
        model=counting,
        patches={"surefoot.workflows.runtime.lifecycle._MOST_EVENTS": 30},
    ),
    "sub-agents": Scenario(boss, "completed", PICTURE, delegating, once_waiting(steer), EARLIER),
    "replans": Scenario(planner, "completed", model=PLANS, drive=approve_all),
    "compaction": Scenario(forgetful, "completed", model=counting),
    "continued-agent": Scenario(looker, "completed", model=counting, patches=SHORT),
    "continued-flow": Scenario(batches, "gave_up", None, patches=SHORT),
    "archived": Scenario(batches, "gave_up", None, patches=SHORT | ARCHIVING),
    "continued-at-2000-events": Scenario(backfill, "completed", None),
    "committed": Scenario(committing, "gave_up", None, drive=approve_all, patches=SHORT),
    "claimed-and-edited": Scenario(sending, "completed", None, drive=follow),
    "broken-reply": Scenario(looker, "completed", model=[Streamed("a b c", break_after=2), "ok"]),
    "events": Scenario(settling, "completed", None, drive=settle, patches=SHORT),
    "events-fork": Scenario(settling, "completed", None, drive=settle_and_fork),
    # Recorded by a release that had no events, and ignored this signal.
    "unknown-notify": Scenario(waiting, "rejected", None, drive=notify_and_reject),
    "outages": Scenario(patient, "completed", model=[HttpReply(status=503), call("post"), "ok"]),
    "tiers": Scenario(tiered, "completed", None, drive=lower_once_escalated),
    "on-finish-cancelled": Scenario(
        tiered, "cancelled", None, drive=once_waiting(lambda r, _: r.cancel())
    ),
    "grounded": Scenario(grounding, "completed", "NO111", drive=approve_all, patches=SHORT),
    "files": Scenario(reading, "completed", SCAN, SCANNING),
    "continued-files": Scenario(reader, "completed", ["read", SCAN], SCANNING, patches=SHORT),
    "non-answers": Scenario(looker, "completed", model=["", "<tool_call>{}</tool_call>", "ok"]),
    # Recorded by a release that took this for an answer.
    "empty-answer": Scenario(looker, "completed", model=[""]),
    "local-model": Scenario(
        Agent("quick", model=Model("scripted", local=True), tools=[glance, book, pay]),
        "completed",
        model=[call("glance", n=1), call("book", n=2), call("pay", cents=3), "ok"],
        drive=once_waiting(approve_twice),
    ),
    "paused-send": Scenario(flood, "completed", None),
    "retry": Scenario(resuming, "completed", None, drive=retry),
    "fork": Scenario(
        looker, "completed", model=counting, drive=fork, options={"limits": Limits(max_turns=3)}
    ),
}
