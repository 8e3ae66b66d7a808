"""What a parent and its child workflows tell each other. These are stored."""

from __future__ import annotations

from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Field, ValidationError
from temporalio import workflow
from temporalio.exceptions import FailureError

from surefoot.records.base import Json, Record
from surefoot.records.payloads import pack
from surefoot.records.wire import CHILD_SIGNAL
from surefoot.workflows.gates.budget import Amount
from surefoot.workflows.runtime.tasks import spawn, wait_through_cancels


class Draw(Record):
    """A child gives back all that it has not `taken`, and asks for its `need`, if it has one."""

    type: Literal["draw"] = "draw"
    child: str
    id: str
    taken: Amount
    need: Amount | None
    idle: bool
    """Whether no call is in flight, so that all that it has taken is spent."""


class Grant(Record):
    type: Literal["grant"] = "grant"
    draw: str
    total: Amount


class Recall(Record):
    """The parent is short of budget. The child is to give back what it can."""

    type: Literal["recall"] = "recall"


class Unfinished(Record):
    """A batch of a map has only so many items left."""

    type: Literal["unfinished"] = "unfinished"
    child: str
    count: int


class Slots(Record):
    """A batch may run so many items at once."""

    type: Literal["slots"] = "slots"
    count: int


Message = Draw | Grant | Recall | Unfinished | Slots


class _Signal(Record):
    message: Annotated[Message, Field(discriminator="type")]


def read(given: Json) -> Message | None:
    with suppress(ValidationError):
        return _Signal.model_validate(given).message
    return None


async def send(id: str, message: Message) -> None:
    """It arrives before any later one, unless that workflow has ended."""

    async def signal() -> None:
        with suppress(FailureError):
            handle = workflow.get_external_workflow_handle(id)
            await handle.signal(CHILD_SIGNAL, pack(_Signal(message=message)))

    await wait_through_cancels(spawn(signal()))
