import os

import pytest
from support import Ledger


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    """No test may find a real model, cluster or collector through the developer's settings."""
    for name in list(os.environ):
        ours = name.startswith(("OPENAI_", "TEMPORAL_", "SUREFOOT_", "OTEL_"))
        if ours and name != "SUREFOOT_TEMPORAL_BIN":
            monkeypatch.delenv(name)
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "no-temporal.toml"))


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger")
