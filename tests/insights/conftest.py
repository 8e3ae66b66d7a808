import subprocess
import sys

import pytest

from insights import store


@pytest.fixture
def made():
    store.made.clear()
    return store.made


@pytest.fixture
def cli(tmp_path):
    """Runs `surefoot` in the test's folder."""

    def run(*words):
        line = [sys.executable, "-c", "from surefoot.cli import main; main()", *map(str, words)]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, encoding="utf-8")

    return run
