"""An editable install finds every folder, so only this notices one that a wheel would lack."""

import os
import tomllib
from pathlib import Path

from tests.support import ROOT


def test_every_package_is_listed():
    found = {
        ".".join(Path(folder).relative_to(ROOT / "src").parts)
        for folder, _, files in os.walk(ROOT / "src", followlinks=True)
        if "__init__.py" in files
    }
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    assert set(project["tool"]["setuptools"]["packages"]) == found
