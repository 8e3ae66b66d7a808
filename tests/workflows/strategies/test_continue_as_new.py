"""A run that continues as new at every chance does just what one that never does would."""

import asyncio

import pytest
from temporalio.worker import Replayer

from surefoot import Agent, Limits, Message, tool
from surefoot.definitions.app import App
from surefoot.strategies import LATS, Reflexion, ReWOO, SelfRefine, search_trees
from surefoot.testing import call, serve
from surefoot.workflows.run import workflow_for
from surefoot.workflows.runtime import checkpoints
from tests.replay.test_stored_histories import load
from tests.support import request
from tests.workflows.strategies import every, long_runs
from tests.workflows.strategies.long_runs import AGENTS, book, is_right, look
from tests.workflows.strategies.playing import finish, plan, step

pytestmark = pytest.mark.slow

BOOKED = [("book", n) for n in range(3)]
UNBOOKED = [("unbook", n) for n in (2, 1, 0)]


@pytest.fixture(autouse=True)
def always_long(monkeypatch, ledger):
    monkeypatch.setenv("LEDGER", str(ledger.path))
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 0)


async def restarts(client, run):
    found, execution = -1, None
    while execution != "":
        handle = client.temporal.get_workflow_handle(run.id, run_id=execution)
        started = (await handle.fetch_history()).events[0]
        execution = started.workflow_execution_started_event_attributes.continued_execution_run_id
        found += 1
    return found


async def observed(client, name):
    run = await client.start(name, "Book.")
    played = await finish(client, run)
    notes = played.trajectory.notes
    return await restarts(client, run), {
        "output": played.result.output,
        "tokens": played.result.usage.tokens,
        "writes": [(write.step, write.args, write.state) for write in played.result.writes],
        "prompts": played.prompts,
        "calls": played.calls,
        "requests": len(played.requests),
        "notes": [(note.type, note.path, getattr(note, "kind", None)) for note in notes],
        "steps": played.step_states,
        "trees": search_trees(notes),
        "messages": [(message.role, message.content) for message in await run.messages()],
    }


@pytest.mark.parametrize(
    ("name", "least", "effects"),
    [
        ("PlanExecute", 4, BOOKED),
        ("ReWOO", 4, BOOKED),
        ("LLMPlusP", 2, BOOKED),
        ("SelfRefine", 4, BOOKED),
        ("Reflexion", 7, BOOKED + UNBOOKED + BOOKED),
        ("Reflexion-ReWOO", 9, BOOKED + UNBOOKED + BOOKED),
        ("ToT-beam", 5, BOOKED),
        ("ToT-bfs", 4, []),
        ("ToT-dfs", 4, []),
        ("LATS", 3, BOOKED),
    ],
)
async def test_nothing_is_repeated_or_lost(name, least, effects, ledger, monkeypatch):
    async with serve(AGENTS[name], model=long_runs.model, max_cached_workflows=0) as client:
        times, continued = await observed(client, name)
    assert (continued["output"], ledger.entries) == (1, effects)
    assert times >= least
    monkeypatch.setattr(checkpoints, "_LONG_EVENTS", 10_000)
    async with serve(AGENTS[name], model=long_runs.model) as client:
        assert await observed(client, name) == (0, continued)


@pytest.mark.parametrize("name", ["LLMPlusP", "Reflexion", "Reflexion-ReWOO", "LATS"])
async def test_a_cancel_undoes_the_writes_from_before_the_checkpoints(name, ledger):
    waiting = asyncio.Event()

    async def model(messages):
        if len(ledger.entries) == 3:
            waiting.set()
            await asyncio.Future()
        return long_runs.model(messages)

    async with serve(AGENTS[name], model=model) as client:
        run = await client.start(name, "Book.")
        await waiting.wait()
        await run.cancel()
        assert (await run.result()).status == "cancelled"
        assert await restarts(client, run)
    assert ledger.entries == BOOKED + UNBOOKED


async def test_turns_and_the_loop_gate_count_across_checkpoints():
    trials = Agent("trials", tools=[look], strategy=Reflexion(check=is_right))
    plans = Agent("plans", tools=[look], strategy=ReWOO(max_repairs=9))

    def model(messages):
        planning = "Write a plan" in messages[0].content
        return plan(step("a", "look", n=-1)) if planning else call("look", n=1)

    async with serve(trials, plans, model=model) as client:
        for agent in (trials, plans):
            for limits, ending in (
                (Limits(), ("loop", 3)),
                (Limits(max_turns=2), ("max_turns", 2)),
            ):
                run = await client.start(agent, "Look.", limits=limits)
                played = await finish(client, run)
                assert (played.result.stop_reason, len(played.prompts)) == ending
                assert await restarts(client, run) == 2


@tool(effect="irreversible")
def pay() -> None: ...


async def test_a_message_is_heard_once_in_a_trial():
    def model(messages):
        results = sum(message.role == "tool" for message in messages)
        if results < 3:
            return call("look", n=results) if results else call("pay")
        return str(sum(message.content == "Hurry." for message in messages))

    strategy = Reflexion(check=is_right, max_trials=1)
    agent = Agent("a", tools=[pay, look], output=int, strategy=strategy)
    async with serve(agent, model=model) as client:
        run = await client.start(agent, "Pay.")
        asked = await request(run)
        await run.send("Hurry.")
        await run.approve(asked.id, by="ana")
        assert ((await run.result()).output, await restarts(client, run)) == (1, 3)


async def test_a_step_that_waits_for_approval_holds_up_no_other(ledger):
    steps = [step("p", "pay"), step("a", "book", n=0), step("b", "book", "a", n=1)]
    steps += [step(id, "book", "p", "b", n=2) for id in "cd"]
    agent = Agent("a", tools=[pay, book], strategy=ReWOO())
    async with serve(agent, model=[plan(*steps), "done"]) as client:
        run = await client.start(agent, "Pay.")
        await ledger.has(("book", 1))
        assert (await finish(client, run)).result.output == "done"
        assert await restarts(client, run) == 1
    assert ledger.entries == [*BOOKED, ("book", 2)]


async def test_a_models_search_goes_on_with_the_moves_that_it_had_tried(ledger):
    firsts = iter([1, 2])

    def model(messages):
        last = messages[-1]
        if "Judge how likely" in last.content:
            return {"value": 0.6 if "answer" in last.content or '"n":1' in last.content else 0.5}
        return last.content if last.role == "tool" else call("look", n=next(firsts))

    agent = Agent("a", tools=[look], output=int, strategy=LATS(max_branches=2, memory=0))
    async with serve(agent, model=model) as client:
        run = await client.start(agent, "Look.")
        played = await finish(client, run)
        assert (played.result.output, await restarts(client, run)) == (1, 1)
    assert sorted(played.calls) == [("look", 1), ("look", 2)]


@pytest.mark.parametrize("name", [name for name in every.AGENTS if name != "ReAct"])
async def test_an_older_run_that_is_past_the_threshold_replays(name):
    _, (execution,), _ = load(f"strategy-{name}")
    await Replayer(workflows=[workflow_for(App([every.AGENTS[name]]))]).replay_workflow(execution)


class Greeting(SelfRefine):
    async def solve(self, ctx, task):
        ctx.transcript.append(Message.user("Hello."))
        return await super().solve(ctx, task)


class Twice:
    """Takes checkpoints of its own around a built-in strategy."""

    async def solve(self, ctx, task):
        for done in range(ctx.restore(int) or 0, 2):
            await ReWOO().solve(ctx, task)
            await ctx.checkpoint(done + 1)
        return 1


@pytest.mark.parametrize(
    ("strategy", "times"),
    [(Greeting(check=is_right), 0), (Twice(), 2), (Reflexion(check=is_right, inner=Twice()), 2)],
    ids=["subclass", "wrapper", "wrapper in a trial"],
)
async def test_only_users_code_decides_where_it_is_restarted(strategy, times, ledger):
    def model(messages):
        if "Write a plan" in messages[0].content:
            return plan(step("a", "look", n=1), step("b", "look", "a", n=2))
        return call("look", n=1) if messages[-1].content == "Look." else "1"

    agent = Agent("a", tools=[look], output=int, strategy=strategy)
    async with serve(agent, model=model) as client:
        run = await client.start(agent, "Look.")
        assert ((await run.result()).output, await restarts(client, run)) == (1, times)
