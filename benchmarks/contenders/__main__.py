"""A contender's process. Each line of input is a batch of runs, and is answered with a line."""

from __future__ import annotations

import asyncio
import importlib
import json
import os
import sys
import time

from benchmarks.contenders import CONTENDERS, WATCHED, heard


async def main(name: str) -> None:
    module, options = (CONTENDERS | WATCHED)[name]
    # Libraries log to the standard output, some of them from Rust.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    async with importlib.import_module(f"benchmarks.contenders.{module}").serve(**options) as solve:
        print(json.dumps("serving"), file=answers, flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            batch = json.loads(line)
            began, cpu = time.perf_counter(), time.process_time()
            outputs = await asyncio.gather(*(solve(id, batch["task"]) for id in batch["ids"]))
            took = {"seconds": time.perf_counter() - began, "cpu": time.process_time() - cpu}
            replies = sum(heard.pop(id, 0) for id in batch["ids"])
            done = {"outputs": outputs, "heard": replies, **took}
            print(json.dumps(done), file=answers, flush=True)


asyncio.run(main(sys.argv[1]))
