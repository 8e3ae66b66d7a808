"""An agent whose model and tools are all local. Its worker dies inside the first `record`."""

import os
import signal

from surefoot import Agent, Model, ToolContext, tool
from tests.support import Ledger

ledger = Ledger()


@tool(effect="idempotent", local=True)
def record(ctx: ToolContext, cents: int) -> str:
    ledger.add(ctx.idempotency_key, cents)
    if len(ledger.entries) == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return "recorded"


hasty = Agent("hasty", model=Model("scripted", local=True), tools=[record])
