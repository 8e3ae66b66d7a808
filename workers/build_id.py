"""Which code a worker runs, as Temporal records it with each workflow task."""

from __future__ import annotations

import functools
import sys
from contextlib import suppress
from pathlib import Path

from surefoot.records.base import digest


@functools.cache
def build_id() -> str:
    """Changes when the file of a loaded module does.

    Temporal's own default reads the bytecode of every module, and compiles what has none cached,
    which takes up to several seconds.
    """
    stamps = []
    for name, module in sorted(sys.modules.copy().items()):
        # A lazy module would load itself for a plain `getattr`.
        with suppress(AttributeError, KeyError, OSError, TypeError):
            found = Path(object.__getattribute__(module, "__dict__")["__file__"]).stat()
            stamps.append(f"{name} {found.st_size} {found.st_mtime_ns}")
    return digest("\n".join(stamps))
