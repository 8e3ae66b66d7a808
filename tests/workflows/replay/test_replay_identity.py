"""A replay never gives one step what was recorded for another, and a rewording does no harm."""

import asyncio
import secrets
import subprocess
import sys

import pytest
from temporalio import workflow

from surefoot import Agent, Context, Message, flow, tool
from surefoot.activities.llm import activity as llm_activity
from surefoot.client import decisions
from surefoot.testing import serve
from tests.support import (
    APPS,
    approve_all,
    deploys,
    failed_tasks,
    fleet,
    request,
    requests,
    stalled,
    until,
)

PAYROLL = APPS / "payroll.py"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(decisions, "_A_MOMENT", 0.2)


@tool(effect="irreversible")
def pay(name: str) -> str:
    return name


async def test_a_loop_over_a_set_stalls_in_another_process_and_a_set_argument_runs(
    tmp_path, ledger
):
    async def surefoot(*args):
        command = [sys.executable, "-m", "surefoot", *args]
        env = workers.env | {"PYTHONHASHSEED": "2", "COLUMNS": "400"}
        return await asyncio.to_thread(
            subprocess.run, command, env=env, capture_output=True, text=True
        )

    async with fleet(PAYROLL, tmp_path, model=lambda _: "Fine.") as workers:
        await workers.start(PYTHONHASHSEED="1")
        names = ("paying", "asking", "judging", "splitting")
        *loops, splitting = runs = [await workers.client.start(name) for name in names]
        asked = [await request(run) for run in runs]
        await workers.kill()
        checked = await surefoot("check", PAYROLL)
        await workers.start(PYTHONHASHSEED="2")
        for run, each in zip(runs, asked, strict=True):
            await run.approve(each.id, by="ana")
        assert (await splitting.result()).status == "completed"
        _, *worded = [await stalled(run) for run in loops]
        shown = await surefoot("show", loops[0].id)
        assert ledger.entries == [(12, 12)]
        await workers.kill()
        await workers.start(PYTHONHASHSEED="1")
        await ledger.has(asked[0].args["name"])
    assert checked.returncode == 1 and all(run.id in checked.stdout for run in loops)
    assert splitting.id not in checked.stdout
    for output in checked.stdout, shown.stdout:
        assert f"Step 1 was {asked[0].title}, and the code now makes another call" in output
    assert all("Step 1 asks something else" in why for why in worded)


@pytest.mark.parametrize("options", [{"effect": "write"}, {"effect": "read", "local": True}])
async def test_a_random_argument_stalls_its_run(ledger, options):
    @tool(**options)
    def use(token: str) -> None:
        ledger.add(token)

    @flow
    async def job(ctx: Context) -> None:
        await ctx.call(use, token=secrets.token_hex())
        await ctx.request("Go on?")

    async with deploys() as deploy, deploy(job) as client:
        run = await client.start(job)
        if options.get("local"):
            await run.approve((await request(run)).id, by="ana")
        assert "ondeterminism" in await stalled(run)
    assert len(ledger.entries) == 1


@pytest.mark.parametrize("step", ["prompt", "sub-agent", "question"])
async def test_steps_that_change_places_in_a_deploy_get_no_answer(step):
    judge = Agent("judge")

    def version(names):
        @flow
        async def job(ctx: Context) -> None:
            ask = {
                "prompt": ctx.ask,
                "sub-agent": lambda text: ctx.run(judge, text),
                "question": ctx.request,
            }[step]
            await asyncio.gather(*(ask(f"Is {name} honest?") for name in names))
            await ctx.request("Go on?")

        return job

    async with deploys(lambda _: "Yes.") as deploy:
        async with deploy(version(["al", "bo"])) as client:
            asked = await request(run := await client.start("job"))
        async with deploy(version(["bo", "al"])):
            await run.approve(asked.id, by="ana")
            assert "now ask in another order" in await stalled(run)


async def test_reworded_prompts_and_questions_go_on(monkeypatch):
    monkeypatch.setattr(llm_activity, "shared", lambda key: None)

    def version(word):
        @flow
        async def job(ctx: Context) -> list:
            names, rules = sorted({"al", "bo"}), f"{word} " * 100
            said = [await ctx.ask(f"{word} {name}", instructions=word) for name in names]
            await ctx.ask(rules)
            said.append(await ctx.request(f"{word}?", rules, output=str))
            prompt = [Message.user("Again"), Message.user(rules)]
            return [*said, (await ctx.turn(prompt, instructions=word)).text[:11]]

        return job

    async with deploys(
        lambda messages: " ".join([messages[0].content, messages[-1].content])
    ) as deploy:
        async with deploy(version("Old")) as client:
            asked = await request(run := await client.start("job"))
        async with deploy(version("New")):
            await run.answer(asked.id, "yes", by="ana")
            assert (await run.result()).output == ["Old Old al", "Old Old bo", "yes", "New New New"]
            assert (await run.trajectory()).decisions[0].request == asked
            assert not await failed_tasks(client, run)


async def test_temporals_own_wait_and_as_completed_replay():
    @flow
    async def job(ctx: Context) -> list[str]:
        calls = [ctx.call(pay, name=name) for name in "abc"]
        names = [await each for each in workflow.as_completed(calls)]
        tasks = [asyncio.create_task(ctx.call(pay, name=name * 2)) for name in names]
        done, _ = await workflow.wait(tasks)
        return sorted(task.result() for task in done)

    async with deploys() as deploy, deploy(job) as client:
        await requests(run := await client.start(job), 3)
        assert (await approve_all(run)).output == ["aa", "bb", "cc"]
        assert not await failed_tasks(client, run)


async def test_a_run_that_cannot_replay_goes_on_in_a_fork(ledger):
    @tool(effect="write")
    def send(name: str) -> None:
        ledger.add(name)

    def version(names):
        @flow
        async def job(ctx: Context) -> None:
            for name in names:
                await ctx.call(send, name=name)
            await ctx.request("Go on?")

        return job

    async with deploys() as deploy:
        async with deploy(version("ba")) as client:
            asked = await request(run := await client.start("job"))
        async with deploy(version("ab")):
            await run.approve(asked.id, by="ana")
            await stalled(run)
            await client.temporal.get_workflow_handle(run.id).terminate()
            assert (await approve_all(await run.fork())).status == "completed"
    assert ledger.entries == ["b", "a"]


LIMIT = asyncio.Semaphore(1)


async def test_a_flow_that_shares_a_semaphore_between_runs_is_refused(caplog):
    @flow
    async def shared(ctx: Context) -> None:
        async with LIMIT:
            await ctx.ask("go")

    @flow
    async def own(ctx: Context) -> None:
        async with asyncio.Semaphore(1):
            await ctx.ask("go")

    async with serve(shared, own, model=lambda _: "ok") as client:
        refused, fine = [await (await client.start(each)).result() for each in (shared, own)]
        await until(lambda: "waits on LIMIT" in caplog.text, 1)
    assert (refused.stop_reason, fine.status) == ("refused", "completed")
    assert "Create it inside the flow" in refused.report
