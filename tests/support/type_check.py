"""mypy, as a user would run it on a program."""

import os
import subprocess
import sys

from tests.support import ROOT

# The programs use no type of these, and reading them would take most of the time.
_UNREAD = "temporalio openai mcp httpx2 cryptography opentelemetry google jsonschema rich click"
_UNREAD += " surefoot.testing surefoot.workers surefoot.workflows surefoot.activities"


def mypy(folder, *paths):
    unread = ",".join(f"{name}.*" for name in _UNREAD.split())
    (folder / "mypy.ini").write_text(
        f"[mypy]\nstrict = True\nfollow_imports = silent\n[mypy-{unread}]\nfollow_imports = skip\n"
    )
    return subprocess.run(
        [sys.executable, "-m", "mypy", "--cache-dir", os.devnull, *paths],
        cwd=folder,
        env=os.environ | {"MYPYPATH": os.pathsep.join([str(ROOT / "src"), str(ROOT)])},
        capture_output=True,
        text=True,
    )
