"""The id and the task of a run, whether a client or another run starts it."""

from __future__ import annotations

from surefoot.definitions.agent import Agent, Target
from surefoot.definitions.flow import Flow
from surefoot.errors import UsageError
from surefoot.records.base import Json, checked_json, visible
from surefoot.records.messages import Image


def check_id(id: object) -> str:
    if not (isinstance(id, str) and id.strip() and len(id) <= 200 and visible(id) == id):
        raise UsageError(f"{id!r} cannot be the id of a run. Use 1 to 200 printable characters.")
    return id


def read_task(target: Target | str, task: object) -> tuple[Json, tuple[Image, ...]]:
    images: tuple[Image, ...] = ()
    parts = [task] if isinstance(task, Image) else task if isinstance(task, list | tuple) else []
    if not isinstance(target, Flow) and any(isinstance(part, Image) for part in parts):
        images = tuple(part for part in parts if isinstance(part, Image))
        words = [part for part in parts if not isinstance(part, Image)]
        task = "\n\n".join(words) if all(isinstance(part, str) for part in words) else task
    if isinstance(target, Agent) and not isinstance(task, str):
        raise UsageError(
            f"The task of agent {target.name} must be a string, or a list of strings and Images, "
            f"not {type(task).__name__}. For structured input, write a @flow."
        )
    return checked_json(task, "The task"), images
