"""A worker for the agents and flows in one file, written as a user would write it."""

import asyncio
import runpy
import signal
import sys

import surefoot


async def main(path):
    found = runpy.run_path(path).values()
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with surefoot.serve(*(t for t in found if isinstance(t, surefoot.Agent | surefoot.Flow))):
        print("serving", flush=True)
        await stop.wait()


asyncio.run(main(sys.argv[1]))
