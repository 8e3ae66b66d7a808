"""Find the `temporal` program, or fetch it once into the user's cache."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from pathlib import Path

from surefoot.connection.embedded.locks import lock
from surefoot.errors import Unavailable, UsageError

_NAME = "temporal.exe" if sys.platform == "win32" else "temporal"
_PACKAGE = "temporalio-cli >=1.7,<2"
_FETCH_SECONDS = 600


def installed_binary() -> Path | None:
    """The program named by `SUREFOOT_TEMPORAL_BIN`, on `PATH` or in the cache, in that order."""
    if named := os.environ.get("SUREFOOT_TEMPORAL_BIN"):
        if found := shutil.which(str(Path(named).expanduser())):
            return Path(found).absolute()
        raise UsageError(
            f"SUREFOOT_TEMPORAL_BIN is {named!r}, which is not a program. "
            "Point it at the `temporal` command, or unset it and Surefoot will fetch one."
        )
    if found := shutil.which("temporal"):
        return Path(found).absolute()
    cached = _cache() / _NAME
    return cached if cached.exists() else None


async def find_binary() -> Path:
    """The installed `temporal` program; failing that, conda-forge's; failing that, Temporal's."""
    if found := installed_binary():
        return found
    import asyncio

    cache = _cache()
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with await asyncio.to_thread(lock, cache / "fetch.lock", seconds=_FETCH_SECONDS):
            return installed_binary() or await _fetch(cache / _NAME)
    except OSError as error:
        raise _cannot_fetch([f"{cache}: {error}"]) from error


def _cache() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("surefoot")


async def _fetch(target: Path) -> Path:
    import asyncio

    reasons = []
    for source, fetch in ("conda-forge", _from_conda_forge), ("temporal.download", _from_temporal):
        print(f"Fetching Temporal from {source}, once, into {target.parent}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix="fetching-") as scratch:
            try:
                fetched = await asyncio.wait_for(fetch(Path(scratch)), _FETCH_SECONDS / 2)
            except Exception as error:
                reasons.append(f"{source}: {str(error) or type(error).__name__}")
            else:
                # One rename, so that no process ever finds half a program.
                return fetched.replace(target)
    raise _cannot_fetch(reasons)


async def _from_conda_forge(scratch: Path) -> Path:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [_PACKAGE],
        gateway=rattler.Gateway(cache_dir=scratch / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    prefix = scratch / "prefix"
    await rattler.install(records, prefix, cache_dir=scratch / "packages", show_progress=False)
    return next(prefix.glob(f"**/bin/{_NAME}"))


async def _from_temporal(scratch: Path) -> Path:
    from temporalio.testing import WorkflowEnvironment

    # The SDK downloads the program only as a step of starting it.
    server = await WorkflowEnvironment.start_local(download_dest_dir=str(scratch))
    await server.shutdown()
    return next(scratch.glob("temporal-*"))


def _cannot_fetch(reasons: list[str]) -> Unavailable:
    return Unavailable(
        f"Cannot fetch the `temporal` program ({'; '.join(reasons)}). Install it "
        "(https://docs.temporal.io/cli) and put it on PATH or in SUREFOOT_TEMPORAL_BIN, "
        "or set TEMPORAL_ADDRESS to a running Temporal."
    )
