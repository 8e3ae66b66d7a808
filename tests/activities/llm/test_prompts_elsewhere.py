"""A model call that lands on another worker than its run reads its prompt from the history."""

import asyncio

import pytest
from temporalio.client import WorkflowHandle

from surefoot import Agent, Context, flow, tool
from surefoot.activities.llm import activity as llm_activity
from surefoot.activities.llm import prompt_cache
from surefoot.testing import call, serve


@tool(effect="read")
async def page(n: int) -> str:
    return f"page {n} " * 100


reader = Agent("reader", tools=[page])


def model(messages):
    read = [message.content for message in messages if message.role == "tool"]
    return call("page", n=len(read)) if len(read) < 6 else "".join(read)


BOOK = "".join(f"page {n} " * 100 for n in range(6))


@pytest.fixture
def reads(monkeypatch):
    """Every model call misses the handoff. Lists each time a history is read from its start."""
    began, fetch = [], WorkflowHandle.fetch_history_events

    def counted(handle, **options):
        began.extend([] if "event_filter_type" in options else [handle.id])
        return fetch(handle, **options)

    monkeypatch.setattr(llm_activity, "shared", lambda key: None)
    monkeypatch.setattr(WorkflowHandle, "fetch_history_events", counted)
    return began


async def test_the_history_is_read_once_for_all_turns_even_in_parallel(reads):
    @flow
    async def three(ctx: Context) -> list[str]:
        return await asyncio.gather(*(ctx.run(reader, f"Read, {n}") for n in range(3)))

    async with serve(three, model=model) as client:
        run = await client.start(three)
        assert (await run.result()).output == [BOOK] * 3
    assert reads == [run.id]


async def test_a_history_that_does_not_fit_is_not_kept(reads, monkeypatch):
    monkeypatch.setattr(prompt_cache, "_MOST_BYTES", 1)
    async with serve(reader, model=model) as client:
        assert (await (await client.start(reader, "Read")).result()).output == BOOK
    assert len(reads) == 7


async def test_a_read_that_was_cancelled_does_not_harm_the_next(reads):
    async with serve(reader, model=model) as client:
        run = await client.start(reader, "Read")
        await run.result()
        execution = (await client.temporal.get_workflow_handle(run.id).describe()).run_id
        kept = prompt_cache.Prompts()
        cancelled = asyncio.create_task(kept.of(client.temporal, run.id, execution, 13))
        await asyncio.sleep(0)
        cancelled.cancel()
        _, messages = await kept.of(client.temporal, run.id, execution, 13)
    assert model(messages) == BOOK
