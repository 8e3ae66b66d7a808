"""Running one agent to its end, and looking at all that it did."""

import os
from dataclasses import dataclass

from surefoot import Agent, Result, Trajectory
from surefoot.testing import serve
from tests.support import failed_tasks

EVERYTHING = os.environ.get("RECORDINGS") == "all"
"""Whether to play whole recorded sets, and not samples of them."""


@dataclass
class Played:
    result: Result
    trajectory: Trajectory
    requests: list

    @property
    def prompts(self):
        """All that each model call was sent, as one text."""
        trajectory = self.trajectory
        return [
            "\n".join(message.content for message in trajectory.prompt(step))
            for step in trajectory.model_calls
        ]

    @property
    def calls(self):
        return [(step.tool, *step.args.values()) for step in self.trajectory.tool_calls]

    @property
    def step_states(self):
        return {n.id: n.state for n in self.trajectory.notes if n.type == "plan_progress"}


def approve(run, request):
    return run.approve(request.id, by="ana")


async def finish(client, run, decide=approve):
    requests = []
    async for event in run.events(live=False):
        if event.type == "approval_requested":
            requests.append(event.request)
            await decide(run, event.request)
    assert not (failed := await failed_tasks(client, run)), failed
    return Played(await run.result(), await run.trajectory(), requests)


async def play(strategy, script=(), *, task="Do it.", decide=approve, **settings):
    agent = Agent("agent", strategy=strategy, **settings)
    async with serve(agent, model=script) as client:
        return await finish(client, await client.start(agent, task), decide)


def plan(*steps):
    return {"steps": list(steps)}


def step(id, tool, /, *after, **args):
    return {"id": id, "tool": tool, "args": args, "after": list(after)}
