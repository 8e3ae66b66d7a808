"""How long after a worker's death another has taken up its work, at default settings."""

from __future__ import annotations

import random

from benchmarks.chaos.stage import Clerk, stage

_CASES = {
    "paid": "during an irreversible call, until it is marked as in doubt",
    "recorded": "during an idempotent call, until it is made again",
    "thinking": "during a workflow task, until the next call is made",
}


async def takeover() -> dict[str, float]:
    deaths = " ".join(f"{moment}:{order}" for order, moment in enumerate(_CASES))
    seconds = {}
    async with stage(Clerk(random.Random(0), breakage=0), {"CHAOS_DEATHS": deaths}) as ready:
        for order, (moment, case) in enumerate(_CASES.items()):
            await ready.serving(2)
            run = await ready.client.start("fulfil", order)
            doubted = 0.0
            async for event in run.events(live=False):
                if event.type == "approval_requested" and moment == "paid":
                    await run.approve(event.request.id, by="ana")
                elif event.type == "tool_in_doubt":
                    doubted = event.at.timestamp()
                elif event.type == "tool_finished" and event.tool == "record" and moment != "paid":
                    await run.cancel()
            again = ready.ledger.find("recorded" if moment == "recorded" else "reserved", order)
            (died,) = ready.ledger.find("died", order)
            seconds[case] = (doubted if moment == "paid" else again[-1].at) - died.at
    return seconds
