"""Shared and exclusive file locks, which the system releases however their process ends."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import BinaryIO

_POLL_SECONDS = 0.02


def try_lock(path: Path, *, shared: bool = False) -> BinaryIO | None:
    """Lock `path` until the returned file is closed, or return `None` if that would wait."""
    file = path.open("ab")
    if _lock(file, shared=shared):
        return file
    file.close()
    return None


def lock(path: Path, *, shared: bool = False, seconds: float) -> BinaryIO:
    """Like `try_lock`, but wait, and raise `TimeoutError` after `seconds`."""
    deadline = time.monotonic() + seconds
    while (file := try_lock(path, shared=shared)) is None:
        if time.monotonic() > deadline:
            raise TimeoutError(f"another process has kept {path} locked for {seconds:g} s")
        time.sleep(_POLL_SECONDS)
    return file


def is_locked(path: Path) -> bool:
    """Whether someone holds `path` exclusively."""
    if file := try_lock(path, shared=True):
        file.close()
    return file is None


def is_shared(path: Path) -> bool:
    """Whether someone holds `path` shared."""
    if file := try_lock(path):
        file.close()
    return file is None and not is_locked(path)


if sys.platform == "win32":
    import ctypes
    import msvcrt

    _FAIL_IMMEDIATELY, _EXCLUSIVE = 1, 2

    def _lock(file: BinaryIO, *, shared: bool) -> bool:
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno()))
        flags = _FAIL_IMMEDIATELY | (0 if shared else _EXCLUSIVE)
        overlapped = ctypes.create_string_buffer(32)
        return bool(ctypes.windll.kernel32.LockFileEx(handle, flags, 0, 1, 0, overlapped))

else:
    import fcntl

    def _lock(file: BinaryIO, *, shared: bool) -> bool:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True
