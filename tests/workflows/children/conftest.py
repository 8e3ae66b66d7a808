import pytest

from tests.workflows.children import payables


@pytest.fixture(autouse=True)
def bank(monkeypatch):
    monkeypatch.setattr(payables, "bank", bank := payables.Bank())
    monkeypatch.setattr("surefoot.workflows.children.batches._BATCH_ITEMS", 3)
    return bank
