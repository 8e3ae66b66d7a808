"""Settings read from the environment and from `.env`. Nothing here imports a heavy library."""

from __future__ import annotations

import io
import os
from pathlib import Path

from surefoot.errors import UsageError
from surefoot.text_files import read_text


def home() -> Path:
    """The folder of the embedded server's database and of stored payloads. It may not exist yet."""
    return Path(os.environ.get("SUREFOOT_HOME") or ".surefoot").expanduser().absolute()


def make_home(folder: Path | None = None) -> Path:
    """Create the home, private and ignored by git, unless it exists."""
    folder = folder or home()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A folder that holds other things is the user's: ignoring it all would hide their files.
        if not any(folder.iterdir()):
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise UsageError(
            f"Cannot use {folder} as Surefoot's home ({error.strerror}). "
            "Set SUREFOOT_HOME to a folder that you can write to."
        ) from error
    return folder


def task_queue() -> str:
    return os.environ.get("SUREFOOT_TASK_QUEUE") or "surefoot"


def store() -> str | None:
    """A folder or a bucket's URL. `None` means the home's `payloads` folder."""
    return os.environ.get("SUREFOOT_STORE") or None


def encryption_keys() -> str:
    """The keys as written. Both spellings count: ignoring one would leave data unencrypted."""
    names = "SUREFOOT_ENCRYPTION_KEY", "SUREFOOT_ENCRYPTION_KEYS"
    return ",".join(os.environ.get(name, "") for name in names)


def ui_url() -> str | None:
    return os.environ.get("SUREFOOT_UI_URL", "").rstrip("/") or None


def load_env(path: Path) -> None:
    """Set the variables in this file, if there is one. Those that are set already win."""
    # `.env` is also a common name for a virtual environment.
    if not path.exists() or path.is_dir():
        return
    from dotenv import load_dotenv
    from dotenv.parser import parse_stream

    text = read_text(path)
    for binding in parse_stream(io.StringIO(text)):
        if binding.error:
            # The line is not quoted, since it may hold a key.
            line = binding.original.line + binding.original.string.rstrip().count("\n")
            raise UsageError(f"{path}, line {line}, is not NAME=VALUE. Mend it, or put # first.")
    try:
        load_dotenv(stream=io.StringIO(text))
    except UnicodeEncodeError:
        raise UsageError(
            f"{path} has text that this locale cannot hold. Set PYTHONUTF8=1."
        ) from None
