"""Commands run in this process where they can, since a new one spends seconds on imports."""

import asyncio
import logging
import os
import sys
import threading
import uuid
from contextlib import AsyncExitStack
from pathlib import Path
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from surefoot import Client
from surefoot.cli import main
from surefoot.connection.connect import open_throwaway
from surefoot.runner import served
from surefoot.testing import ScriptedEndpoint
from surefoot.workers.loader import load
from tests.support import PYTHONPATH, requests

APP = str(Path(__file__).with_name("app.py"))


@pytest.fixture(autouse=True)
def contained(clean_environment, tmp_path, monkeypatch):
    """A command sets variables, handlers and import paths for good."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(logging.root, "handlers", [])
    names = ("", "temporalio", "httpx", "httpx2", "mcp")
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    ours = {"LEDGER": str(tmp_path / "ledger"), "PYTHONPATH": PYTHONPATH, "LOGNAME": "ana"}
    with patch.dict(os.environ, ours):
        for name in ("FORCE_COLOR", "COLUMNS", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
            os.environ.pop(name, None)
        yield
    for logger, level in levels.items():
        logger.setLevel(level)
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith((str(tmp_path), APP)):
            del sys.modules[name]


def surefoot(*words, status=0, input=None):
    """Run a command, and check its exit status. An exception, and so a traceback, fails."""
    result = CliRunner().invoke(main, list(map(str, words)), input=input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


class Stage:
    """A Temporal, a scripted model and perhaps a worker, in a thread beside the command."""

    def __init__(self, loop):
        self._loop = loop
        self._worker = AsyncExitStack()
        self._connection = self.do(open_throwaway())
        self.client = Client(self._connection.temporal, f"cli-{uuid.uuid4().hex}")
        self.replies = []

    def soon(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def do(self, work):
        return self.soon(work).result(90)

    def serve(self, app=APP):
        serving = served(self._connection, load(str(app)).app, self.client.task_queue)
        self.do(self._worker.enter_async_context(serving))

    def stop_serving(self):
        self.do(self._worker.aclose())

    def start(self, name, task=None, **options):
        return self.do(self.client.start(name, task, id=f"{name}-{uuid.uuid4().hex}", **options))

    def requests(self, run, count=1):
        return self.do(requests(run, count))

    def output(self, run):
        return self.do(run.result()).output


@pytest.fixture
def stage(contained):
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    stage = Stage(loop)
    with ScriptedEndpoint(lambda _: stage.replies.pop(0)) as stage.endpoint:
        os.environ.update(
            TEMPORAL_ADDRESS=stage.client.temporal.service_client.config.target_host,
            SUREFOOT_TASK_QUEUE=stage.client.task_queue,
            SUREFOOT_MODEL="scripted",
            OPENAI_BASE_URL=stage.endpoint.url,
        )
        yield stage
        stage.stop_serving()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def id():
    return f"run-{uuid.uuid4().hex[:8]}"
