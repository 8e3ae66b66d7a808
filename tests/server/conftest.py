import base64
import os

import pytest

from surefoot.workers import settings
from surefoot.workers.connection import open_throwaway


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
