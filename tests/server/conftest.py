import base64
import os

import pytest

from surefoot.workers.connection import open_throwaway

SETTINGS = ("SUREFOOT_", "TEMPORAL_", "AWS_")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A home of the test's own, and none of the developer's settings."""
    for name in list(os.environ):
        if name.startswith(SETTINGS) and name != "SUREFOOT_TEMPORAL_BIN":
            monkeypatch.delenv(name)
    (tmp_path / "temporal.toml").touch()
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
async def cluster(home, monkeypatch):
    """The throwaway server, named in the environment as a user's own Temporal would be."""
    address = (await open_throwaway()).temporal.service_client.config.target_host
    monkeypatch.setenv("TEMPORAL_ADDRESS", address)
    return address


@pytest.fixture
def new_key():
    return lambda: base64.b64encode(os.urandom(32)).decode()
