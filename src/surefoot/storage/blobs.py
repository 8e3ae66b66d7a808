"""Bytes under keys, in a folder or in object storage."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, Protocol

from surefoot.certificates import certificate_fix
from surefoot.errors import UsageError, needs_extra

_SCHEMES = ("s3", "gs", "az")


class Blob(NamedTuple):
    key: str
    size: int
    written_at: datetime


class Blobs(Protocol):
    """Keys are `folder/name`. Every failure is an `OSError`; `str()` says where the blobs are."""

    async def put(self, key: str, data: bytes) -> None:
        """Write durably. A reader sees all of `data` or none."""

    async def get(self, key: str) -> bytes:
        """Raises `FileNotFoundError` if there is no such key."""

    async def delete(self, key: str) -> None:
        """Does nothing if there is no such key."""

    async def list(self) -> list[Blob]: ...


def open_blobs(location: str) -> Blobs:
    """The folder or bucket that a value of `SUREFOOT_STORE` names."""
    scheme, is_url, _ = location.partition("://")
    if not is_url:
        return Folder(Path(location).expanduser().absolute())
    if scheme not in _SCHEMES:
        raise UsageError(
            f"SUREFOOT_STORE cannot begin with {scheme}://. "
            "Give a folder, or an s3://, gs:// or az:// URL."
        )
    return Bucket(location)


def fix_for(error: OSError) -> str:
    """What to do about a failure of `Blobs`."""
    detail = str(error.__cause__)
    if "BadScheme" in detail:
        return "Its endpoint is not https://. To allow http://, set AWS_ALLOW_HTTP=true."
    return certificate_fix(detail) or "Check SUREFOOT_STORE, and that this process may use it."


class Folder:
    """Nothing is created until the first write, which `prepare` precedes."""

    def __init__(self, path: Path, *, prepare: Callable[[], object] = lambda: None) -> None:
        self._path = path
        self._prepare = prepare

    def __str__(self) -> str:
        return str(self._path)

    async def put(self, key: str, data: bytes) -> None:
        await asyncio.to_thread(self._put, self._path / key, data)

    async def get(self, key: str) -> bytes:
        return await asyncio.to_thread((self._path / key).read_bytes)

    async def delete(self, key: str) -> None:
        await asyncio.to_thread(self._delete, self._path / key)

    async def list(self) -> list[Blob]:
        return await asyncio.to_thread(lambda: [*self._walk()])

    def _put(self, path: Path, data: bytes) -> None:
        if not path.parent.is_dir():
            self._prepare()
            path.parent.mkdir(parents=True, exist_ok=True)
            _sync_folder(self._path)
        draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        _sync_folder(path.parent)

    def _delete(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            path.parent.rmdir()

    def _walk(self) -> Iterator[Blob]:
        for path in self._path.glob("*/*"):
            with contextlib.suppress(FileNotFoundError):
                stat = path.stat()
                written_at = datetime.fromtimestamp(stat.st_mtime, UTC)
                yield Blob(f"{path.parent.name}/{path.name}", stat.st_size, written_at)


def _sync_folder(path: Path) -> None:
    """Make a new name survive a power cut: a history is about to refer to it."""
    if sys.platform != "win32":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            # Some network file systems refuse this, and need none.
            with contextlib.suppress(OSError):
                os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Bucket:
    """Credentials, region and endpoint come from the provider's usual environment variables."""

    def __init__(self, url: str) -> None:
        try:
            from obstore.exceptions import BaseError
            from obstore.store import from_url
        except ImportError as error:
            raise UsageError(needs_extra(f"SUREFOOT_STORE={url}", "s3")) from error
        self._url = url
        try:
            # Temporal retries the task around this, so a long wait here only hides the error.
            self._store = from_url(
                url, retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)}
            )
        except (BaseError, ValueError) as error:
            raise UsageError(f"SUREFOOT_STORE={url} cannot be used: {_gist(error)}") from error

    def __str__(self) -> str:
        return self._url

    async def put(self, key: str, data: bytes) -> None:
        with _as_os_error():
            await self._store.put_async(key, data)

    async def get(self, key: str) -> bytes:
        with _as_os_error():
            return bytes(await (await self._store.get_async(key)).bytes_async())

    async def delete(self, key: str) -> None:
        with contextlib.suppress(FileNotFoundError), _as_os_error():
            await self._store.delete_async(key)

    async def list(self) -> list[Blob]:
        with _as_os_error():
            found = await self._store.list().collect_async()
        return [Blob(each["path"], each["size"], each["last_modified"]) for each in found]


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    from obstore.exceptions import BaseError

    try:
        yield
    except FileNotFoundError as error:
        raise FileNotFoundError(_gist(error)) from error
    except BaseError as error:
        raise OSError(_gist(error)) from error


def _gist(error: Exception) -> str:
    """obstore follows its message with a page of debugging detail."""
    return " ".join(str(error).partition("\n\n")[0].split())[:400]
