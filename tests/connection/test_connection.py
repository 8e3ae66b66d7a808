import asyncio
import socket

import pytest

from surefoot import settings
from surefoot.connection.connect import open_connection
from surefoot.connection.embedded import binary, find_binary
from surefoot.errors import Unavailable, UsageError


async def test_a_configured_temporal_is_used_and_nothing_is_started(cluster, home, monkeypatch):
    monkeypatch.setenv("SUREFOOT_UI_URL", "https://temporal.example.com/")
    connection = await open_connection()
    assert connection.temporal.service_client.config.target_host == cluster
    assert (connection.embedded, connection.ui_url) == (False, "https://temporal.example.com")
    assert not home.exists()


async def test_a_profile_names_it_too(cluster, tmp_path, monkeypatch):
    (tmp_path / "temporal.toml").write_text(f'[profile.staging]\naddress = "{cluster}"\n')
    monkeypatch.delenv("TEMPORAL_ADDRESS")
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))
    monkeypatch.setenv("TEMPORAL_PROFILE", "staging")
    assert (await open_connection()).temporal.service_client.config.target_host == cluster


@pytest.mark.parametrize(("listens", "reason"), [(False, "refused"), (True, "no answer")])
async def test_an_unreachable_temporal_is_one_clear_error(listens, reason, monkeypatch):
    monkeypatch.setattr("surefoot.connection.connect._CONNECT_SECONDS", 1 if listens else 30)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(Unavailable, match=f"{reason}.*TEMPORAL_ADDRESS"):
            await open_connection()


async def test_an_unknown_namespace_is_named(cluster, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "tpyo")
    with pytest.raises(Unavailable, match=r"tpyo.*TEMPORAL_NAMESPACE"):
        await open_connection()


@pytest.mark.parametrize(
    ("name", "value", "fix"),
    [
        ("TEMPORAL_API_KEY", "secret", "Set TEMPORAL_ADDRESS"),
        ("TEMPORAL_NAMESPACE", "production", "Set TEMPORAL_ADDRESS"),
        ("TEMPORAL_PROFILE", "absent", "profile"),
        ("SUREFOOT_TEMPORAL_BIN", "/no/such/program", "SUREFOOT_TEMPORAL_BIN"),
        ("SUREFOOT_HOME", "/dev/null/home", "Set SUREFOOT_HOME"),
        ("SUREFOOT_STORE", "ftp://files", "s3://"),
        ("SUREFOOT_ENCRYPTION_KEY", "secret", "openssl rand"),
    ],
)
async def test_a_wrong_setting_names_its_fix(name, value, fix, home, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=fix) as refusal:
        await open_connection()
    assert "secret" not in str(refusal.value)
    assert not home.exists()


def test_a_home_that_holds_other_files_is_not_hidden_from_git(home):
    home.mkdir()
    (home / "app.py").touch()
    settings.make_home()
    assert not (home / ".gitignore").exists()


@pytest.fixture
def sources(tmp_path, monkeypatch):
    """No program installed, and stand-ins for the places that it is fetched from."""
    monkeypatch.delenv("SUREFOOT_TEMPORAL_BIN", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(binary, "_cache", lambda: tmp_path / "cache")
    asked = []

    def install(**works):
        for name, working in works.items():

            async def fetch(scratch, name=name, working=working):
                asked.append(name)
                (scratch / "temporal").write_text("half")
                await asyncio.sleep(0.05)
                if not working:
                    raise ConnectionError(f"{name} is down")
                (scratch / "temporal").write_text(name)
                return scratch / "temporal"

            monkeypatch.setattr(binary, f"_from_{name}", fetch)
        return asked

    return install


async def test_many_who_need_the_program_at_once_fetch_it_once(sources, capsys):
    asked = sources(conda_forge=True, temporal=True)
    found = await asyncio.gather(*(find_binary() for _ in range(4)))
    assert {path.read_text() for path in found} == {"conda_forge"}
    assert asked == ["conda_forge"]
    assert capsys.readouterr().err.count("Fetching Temporal") == 1


async def test_a_failed_fetch_names_each_reason_and_leaves_no_half_program(sources):
    sources(conda_forge=False, temporal=False)
    with pytest.raises(Unavailable, match=r"conda_forge is down.*temporal is down.*PATH"):
        await find_binary()
    sources(temporal=True)
    assert (await find_binary()).read_text() == "temporal"
