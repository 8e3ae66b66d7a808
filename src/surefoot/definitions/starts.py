"""The id and the task of a run, whether a client or another run starts it."""

from __future__ import annotations

from pathlib import PurePath

from surefoot.definitions.agent import Agent, Target
from surefoot.definitions.flow import Flow
from surefoot.errors import UsageError
from surefoot.records.attachments import File, Image, split_task
from surefoot.records.base import Json, checked_json, visible


def check_id(id: object) -> str:
    if not (isinstance(id, str) and id.strip() and len(id) <= 200 and visible(id) == id):
        raise UsageError(f"{id!r} cannot be the id of a run. Use 1 to 200 printable characters.")
    return id


def read_task(
    target: Target | str, task: object
) -> tuple[Json, tuple[Image, ...], tuple[File, ...]]:
    task, attached = (task, ()) if isinstance(target, Flow) else split_task(task)
    if isinstance(target, Agent) and not isinstance(task, str):
        parts = task if isinstance(task, list | tuple) else [task]
        if path := next((part for part in parts if isinstance(part, PurePath)), None):
            raise UsageError(f"A task takes no path. Pass File.from_file({str(path)!r}).")
        raise UsageError(
            f"The task of agent {target.name} must be a string, or a list of strings, Images and "
            f"Files, not {type(task).__name__}. For structured input, write a @flow."
        )
    images = tuple(each for each in attached if isinstance(each, Image))
    files = tuple(each for each in attached if isinstance(each, File))
    return checked_json(task, "The task"), images, files
