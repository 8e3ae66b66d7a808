"""The tool loop, for strategies that have one as a part."""

from __future__ import annotations

from typing import Any

from surefoot.definitions.context import Context


async def act_until_answer(ctx: Context) -> Any:
    """`ReAct` from where the transcript stands.

    It checkpoints between turns, so a strategy that is resumed must come straight back here.
    """
    while True:
        reply = await ctx.turn(ctx.transcript, tools=ctx.agent.tools, output=ctx.agent.output)
        ctx.transcript.append(reply.message)
        if not reply.calls and not ctx.steered:
            return reply.output
        ctx.transcript += await ctx.act(reply)
        await ctx.end_turn()
        await ctx.support.checkpoint()
