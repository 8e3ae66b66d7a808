"""ReAct (arXiv 2210.03629): think, call tools, read their results, and go round again."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from surefoot.definitions.context import Context
from surefoot.records.messages import Message


@dataclass(frozen=True)
class ReAct:
    """All calls of a turn run at once. The loop ends when the model calls nothing."""

    async def solve(self, ctx: Context, task: str) -> Any:
        if not ctx.restore(bool):
            ctx.transcript.append(Message.user(task))
        while True:
            reply = await ctx.turn(ctx.transcript, tools=ctx.agent.tools, output=ctx.agent.output)
            ctx.transcript.append(reply.message)
            if not reply.calls and not ctx.steered:
                return reply.output
            ctx.transcript += await ctx.act(reply)
            await ctx.end_turn()
            await ctx.checkpoint(True)
