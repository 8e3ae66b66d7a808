"""What each strategy inherits by going through Context: crash safety, gates and approvals."""

import asyncio
from collections import Counter
from datetime import timedelta

import pytest

import surefoot.strategies
from surefoot import Limits
from surefoot.testing import serve
from tests.support import Ledger, fleet, until
from tests.workflows.strategies import every
from tests.workflows.strategies.playing import finish

pytestmark = pytest.mark.slow

every_strategy = pytest.mark.parametrize("name", every.AGENTS)
NEVER_IN_A_TOOL_LOOP = ("Single", "ReWOO", "LLMPlusP")


def test_no_strategy_is_left_out():
    exported = (getattr(surefoot.strategies, name) for name in surefoot.strategies.__all__)
    assert {kind for kind in exported if hasattr(kind, "solve")} == {
        type(strategy) for strategy in every.STRATEGIES.values()
    }


async def crash_them_all(folder):
    """Kill one worker while each agent waits for its second reply, and let another finish."""
    answered, stuck, killed = Counter(), set(), False

    async def model(messages):
        name = every.name_in(messages)
        if answered[name] and not killed:
            stuck.add(name)
            await asyncio.Future()
        answered[name] += 1
        return every.model(messages)

    async def calm(messages):
        usual[every.name_in(messages)] += 1
        return every.model(messages)

    async def all_finish(client, runs):
        return await asyncio.gather(*(finish(client, run) for run in runs))

    usual = Counter()
    async with serve(*every.AGENTS.values(), model=calm, tools={"pay": lambda: "paid"}) as client:
        await all_finish(client, [await client.start(name, "Pay.") for name in every.AGENTS])
    async with fleet(every.__file__, folder, model=model) as workers:
        await workers.start()
        runs = [
            await workers.client.start(name, "Pay.", id=f"crash {name}") for name in every.AGENTS
        ]
        finishing = asyncio.create_task(all_finish(workers.client, runs))
        await until(lambda: len(stuck) == len(runs))
        await workers.kill()
        killed = True
        await workers.start()
        played = dict(zip(every.AGENTS, await finishing, strict=True))
    return played, answered, usual, Ledger(folder / "ledger").entries


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    return asyncio.run(crash_them_all(tmp_path_factory.mktemp("crash")))


@every_strategy
def test_killing_the_worker_midway_repeats_no_finished_call(name, crashed):
    played, answered, usual, paid = crashed
    assert played[name].result.output == 1
    assert answered[name] == usual[name] == len(played[name].trajectory.model_calls)
    assert [order for run, order in paid if run == f"crash {name}"] == ["right"] * (
        name != "Single"
    )


@every_strategy
async def test_each_gate_stops_it_and_nothing_is_paid_unapproved(name, ledger, monkeypatch):
    monkeypatch.setenv("LEDGER", str(ledger.path))

    async def model(messages):
        if any("Dawdle" in message.content for message in messages):
            await asyncio.Future()
        return every.model(messages)

    def reject(run, request):
        assert (request.tool, request.args) == ("pay", {"order": "right"})
        return run.reject(request.id, by="ana")

    async def played(task, **limits):
        return await finish(client, await client.start(name, task, limits=Limits(**limits)), reject)

    async with serve(every.AGENTS[name], model=model) as client:
        refused = await played("Pay.")
        assert len(refused.requests) == (name != "Single")
        first = refused.trajectory.model_calls[0].usage
        gates = [
            ("budget", played("Pay.", max_tokens=first.tokens)),
            ("budget", played("Pay.", max_cost_usd=first.cost_usd)),
            ("deadline", played("Dawdle.", deadline=timedelta(seconds=0.3))),
            ("max_turns", played("Fumble.", max_turns=1)),
        ]
        if name not in NEVER_IN_A_TOOL_LOOP:
            gates.append(("loop", played("Go in circles.")))
        endings = await asyncio.gather(*(run for _, run in gates))
    for (reason, _), ending in zip(gates, endings, strict=True):
        assert (ending.result.status, ending.result.stop_reason) == ("stopped", reason)
        assert ending.result.run_id in ending.result.report
    assert ledger.entries == []
