import base64
import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from surefoot import settings
from surefoot.cli import main
from surefoot.connection.connect import open_throwaway
from tests.apps import store
from tests.support import STARTUP, Ledger

# The tests start hundreds of Python processes, and each would compile what it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["PYTHONPATH"] = str(STARTUP)
# Temporal's servers may take more memory, and so less of the CPU.
os.environ["GOGC"] = "400"


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    """No test may find a real model, cluster or collector through the developer's settings."""
    for name in list(os.environ):
        ours = name.startswith(("OPENAI_", "ANTHROPIC_", "TEMPORAL_", "SUREFOOT_", "OTEL_"))
        if ours and name != "SUREFOOT_TEMPORAL_BIN":
            monkeypatch.delenv(name)

    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "no-temporal.toml"))


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger")


@pytest.fixture
def home(clean_environment):
    return settings.home()


@pytest.fixture
async def cluster(home, monkeypatch):
    """The throwaway server, named in the environment as a user's own Temporal would be."""
    address = (await open_throwaway()).temporal.service_client.config.target_host
    monkeypatch.setenv("TEMPORAL_ADDRESS", address)
    return address


@pytest.fixture
def new_key():
    return lambda: base64.b64encode(os.urandom(32)).decode()


@pytest.fixture
def made():
    store.made.clear()
    return store.made


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs `surefoot` in the test's folder, in a thread, since it starts an event loop."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*words):
        return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)

    with ThreadPoolExecutor(1) as thread:
        yield lambda *words: thread.submit(run, *words).result()


def pytest_collection_finish():
    """Each full collection of garbage would walk all that the tests import, and take a second."""
    import openai  # noqa: F401

    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000)
