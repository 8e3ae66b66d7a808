"""Replace this with your agents. Until then, it checks a deployment, and needs no model."""

import socket

from surefoot import Context, flow, tool


@tool(effect="read")
def which_worker() -> str:
    """Name the host that this runs on."""
    return socket.gethostname()


@flow
async def checkup(ctx: Context, note: str) -> str:
    """Run a tool, wait for a person in the console, and run it again."""
    before = await ctx.call(which_worker)
    seen = await ctx.request("Can you see this?", note)
    after = await ctx.call(which_worker)
    return f"Began on {before}, ended on {after}. You answered {'yes' if seen else 'no'}."
