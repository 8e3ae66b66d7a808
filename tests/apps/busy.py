"""Tools that starve their worker. Run as a program, this is a worker with `SurefootPlugin`."""

import asyncio
import logging
import os
import threading
import time
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from surefoot import Context, ToolContext, flow, tool
from surefoot.temporal import SurefootPlugin
from tests.support import Ledger

ledger = Ledger()
crowd = threading.Barrier(100)
computing = set()


class Warnings(logging.Handler):
    def emit(self, record):
        ledger.add("warning", record.getMessage())


logging.getLogger("surefoot").addHandler(Warnings(logging.WARNING))


@tool(effect="write")
async def block() -> str:
    ledger.add("blocking")
    # Longer than the heartbeat timeout, and than the core's own timer, which adds five seconds.
    time.sleep(17)
    await asyncio.sleep(0.5)
    return "unblocked"


@tool(effect="write")
async def slow_write(ctx: ToolContext) -> str:
    activity.heartbeat("page 7")
    ctx.progress("halfway")
    while "release" not in ledger.entries:
        await asyncio.sleep(0.1)
    assert not activity.is_cancelled()
    return "written"


def write(number: int) -> str:
    ledger.add("routed", number)
    return "written"


to_serve = tool(effect="write", name="to_serve", task_queue=os.environ.get("SERVE_QUEUE"))(write)
to_plugin = tool(effect="write", name="to_plugin", task_queue=os.environ.get("PLUGIN_QUEUE"))(write)


@tool(effect="write")
def compute(seconds: float) -> int:
    """Returns how many calls were computing at once."""
    computing.add(threading.get_ident())
    most, until = 0, time.thread_time() + seconds
    while time.thread_time() < until:
        most = max(most, len(computing))
        sum(range(2000))
    computing.remove(threading.get_ident())
    return most


@tool(effect="write")
def meet() -> str:
    crowd.wait(40)
    return "met"


@tool(effect="write", timeout=timedelta(seconds=5))
def spin() -> str:
    """Computes until four calls have begun."""
    ledger.add("spinning")
    while ledger.entries.count("spinning") < 4:
        sum(range(1_000_000))
    return "spun"


@flow
async def calling(ctx: Context, order: tuple[str, dict, int]) -> list:
    name, args, times = order
    tools = (block, slow_write, to_serve, to_plugin, compute, meet, spin)
    (chosen,) = (each for each in tools if each.name == name)
    return await asyncio.gather(*(ctx.call(chosen, **args) for _ in range(times)))


async def main():
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=[SurefootPlugin(calling)])
    async with Worker(client, task_queue=os.environ["SUREFOOT_TASK_QUEUE"]):
        print("serving", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
