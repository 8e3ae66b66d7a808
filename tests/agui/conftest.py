import pytest


@pytest.fixture(autouse=True)
def concierge_ledger(ledger, monkeypatch):
    monkeypatch.setenv("LEDGER", str(ledger.path))
