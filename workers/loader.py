"""Finding and importing an app."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import traceback
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from surefoot.errors import SurefootError, UsageError
from surefoot.settings import load_env

if TYPE_CHECKING:
    from surefoot.definitions.agent import Target
    from surefoot.definitions.app import App

# Python has no class of error for source that it cannot decode.
_UNDECODABLE_SOURCE = ("cannot contain null bytes", "(unicode error) 'utf-8'")


@dataclass(frozen=True)
class Loaded:
    """An app, as the command line named it."""

    where: str
    module: ModuleType
    app: App
    name: str | None

    def target(self) -> Target:
        """The agent or flow that APP:NAME names, else the only one that no other uses."""
        members = self.app.members
        if self.name:
            variable = vars(self.module).get(self.name)
            by_variable = (m.target for m in members.values() if m.target is variable)
            if found := self.app.target(self.name) or next(by_variable, None):
                return found
            raise UsageError(
                f"{self.where} has no agent or flow named {self.name}. "
                f"It has: {', '.join(members)}."
            )
        used = {each.target.name for name in members for each in self.app.reachable(name)[1:]}
        roots = [name for name in members if name not in used] or list(members)
        if len(roots) > 1:
            raise UsageError(
                f"{self.where} has several agents and flows: {', '.join(roots)}. "
                f"Name one, as in {self.where}:{roots[0]}."
            )
        return members[roots[0]].target


@dataclass(frozen=True)
class Source:
    """An app that is not imported yet. With no `file`, `where` is the name of a module."""

    where: str
    file: Path | None
    name: str | None

    def load(self) -> Loaded:
        from surefoot.definitions.agent import Agent
        from surefoot.definitions.app import App
        from surefoot.definitions.flow import Flow, ask_person

        try:
            module = _import_file(self.file) if self.file else _import_module(self.where)
        except (Exception, SystemExit) as error:
            raise UsageError(self._explain(error)) from error
        found = (each for each in vars(module).values() if isinstance(each, Agent | Flow))
        targets = [each for each in found if each is not ask_person]
        if not targets:
            raise UsageError(f"{self.where} defines no Agent and no @flow at its top level.")
        loaded = Loaded(self.where, module, App(targets), self.name)
        if self.name:
            loaded.target()
        return loaded

    def _explain(self, error: BaseException) -> str:
        place = _place_of(error)
        if isinstance(error, ModuleNotFoundError) and not place:
            return f"There is no file or module {self.where}. APP is like app.py or shop.agents."
        match error:
            case SurefootError():
                what = str(error)
            case SyntaxError() | ValueError() if any(s in str(error) for s in _UNDECODABLE_SOURCE):
                what = "It, or a file that it imports, is not UTF-8. Save it as UTF-8."
            case SyntaxError():
                what = f"{type(error).__name__}: {error.msg}"
            case SystemExit():
                what = 'It exits when imported. Put that code under `if __name__ == "__main__":`.'
            case ModuleNotFoundError():
                what = f"{error}. Install it in the environment of {sys.executable}."
            case _:
                what = f"{type(error).__name__}: {error}"
        if "event loop" in what:
            what = 'It starts a run when imported. Put that under `if __name__ == "__main__":`.'
        return f"{self.where} does not import. {what}{place}"


def locate(spec: str) -> Source:
    """Read APP or APP:NAME, and the `.env` beside a file. This imports nothing slow."""
    where, colon, name = spec.rpartition(":")
    if not colon or os.path.exists(spec) or "/" in name or "\\" in name:  # noqa: PTH110
        where, name = spec, ""
    path = Path(where).expanduser()
    file = next((f for f in (path, path / "__init__.py") if os.path.isfile(f)), None)  # noqa: PTH113
    if file:
        load_env(file.parent / ".env")
    elif where.endswith(".py") or not all(part.isidentifier() for part in where.split(".")):
        raise UsageError(f"There is no file {where!r}. APP is like app.py or shop.agents.")
    return Source(where, file and file.resolve(), name or None)


def load(spec: str) -> Loaded:
    """Import APP or APP:NAME: a file or a module, and perhaps one of its agents or flows."""
    return locate(spec).load()


def _import_module(name: str) -> ModuleType:
    _search(Path.cwd())
    return importlib.import_module(name)


def _import_file(file: Path) -> ModuleType:
    root, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    _search(Path.cwd(), last=True)
    _search(file.parent, last=root != file.parent)
    if root != file.parent and file.suffix == ".py" and file.stem.isidentifier():
        _search(root)
        return importlib.import_module(".".join(parts))
    # Under its own name, a sibling that imports the app gets this module and not a second copy.
    name = file.stem.replace(".", "_")
    if known := sys.modules.get(name):
        if getattr(known, "__file__", None) == str(file):
            return known
        name = f"{name}_app"
    loader = SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _search(folder: Path, *, last: bool = False) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(len(sys.path) if last else 0, str(folder))


def _place_of(error: BaseException) -> str:
    """The innermost line of the user's own code, or failing that of any library's."""
    places = [(f.filename, f.lineno, f.line) for f in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno, error.text))
    ours = (str(Path(__file__).parents[1]), str(Path(os.__file__).parent), "<")
    theirs = [place for place in places if not place[0].startswith(ours)]
    own = [place for place in theirs if "-packages" not in place[0]] or theirs
    if not own:
        return ""
    file, line, code = own[-1]
    return f'\n  File "{file}", line {line}' + (f"\n    {code.strip()}" if code else "")
