import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from insights import store
from surefoot.cli import main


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
