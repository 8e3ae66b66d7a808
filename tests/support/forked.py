"""Runs a script in a process of its own, without the seconds that a new one spends on imports."""

import asyncio
import atexit
import gc
import multiprocessing
import os
import runpy
import sys
from pathlib import Path

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.support.preloaded"])


class Forked:
    """As much of `asyncio.subprocess.Process` as the tests use."""

    def __init__(self, script, *args, env=None, cwd=None):
        self._output, theirs = _context.Pipe(duplex=False)
        how = [str(script), *map(str, args)], dict(env or os.environ), str(cwd or Path.cwd())
        self._process = _context.Process(target=_run, args=(*how, theirs))
        self._process.start()
        theirs.close()
        self.pid = self._process.pid

    @classmethod
    async def start(cls, *args, **options):
        forked = await asyncio.to_thread(cls, *args, **options)
        forked.stdout = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(forked.stdout)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, forked._output)
        return forked

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def kill(self):
        self._process.kill()

    def terminate(self):
        self._process.terminate()

    async def wait(self):
        while self.returncode is None:
            await asyncio.sleep(0.02)
        return self.returncode


def _run(argv, env, cwd, output):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    os.dup2(output.fileno(), 1)
    os.dup2(output.fileno(), 2)
    sys.argv = argv
    gc.set_threshold(50_000)
    try:
        runpy.run_path(argv[0], run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # Which multiprocessing would skip.
