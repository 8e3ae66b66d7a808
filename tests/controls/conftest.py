import pytest

from surefoot.controls import pauses


@pytest.fixture(autouse=True)
def short_lease(monkeypatch):
    """Clients and workers are in this process, so both go by it."""
    monkeypatch.setattr(pauses, "LEASE", 0.75)
