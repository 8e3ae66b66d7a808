"""One model call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from surefoot.definitions.context import Context
from surefoot.records.messages import Message


@dataclass(frozen=True)
class Single:
    """No tools and no loop: the reply is the output."""

    async def solve(self, ctx: Context, task: str) -> Any:
        ctx.transcript.append(Message.user(task))
        reply = await ctx.turn(ctx.transcript, output=ctx.agent.output)
        ctx.transcript.append(reply.message)
        return reply.output
