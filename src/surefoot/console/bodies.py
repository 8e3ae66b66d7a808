"""Reading what is posted, with every digit that was sent."""

from __future__ import annotations

import json
from decimal import Decimal, InvalidOperation
from typing import Literal, NoReturn, Self, TypeVar

from pydantic import ConfigDict, Field, StrictBool, StrictInt, ValidationError, model_validator
from starlette.exceptions import HTTPException
from starlette.requests import Request

from surefoot.errors import UsageError
from surefoot.records.base import Json, JsonObject, Record, to_json
from surefoot.records.controls import Action
from surefoot.records.validation_errors import explain

_MOST_RUNS = 100
_MOST_BYTES = 1_000_000

R = TypeVar("R", bound=Record)


class Posted(Record):
    """The body of `POST /api/decisions`."""

    # A misspelt `args` must not turn an edit into an approval of the original.
    model_config = ConfigDict(extra="forbid")

    run_id: str
    id: str
    by: str | None = None
    approved: StrictBool | None = None
    revision: StrictInt | None = None
    args: JsonObject | None = None
    reason: str = ""
    happened: StrictBool | None = None
    result: Json = None
    answer: Json = None

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        answered = "answer" in self.model_fields_set
        if (self.approved is not None) + (self.happened is not None) + answered != 1:
            raise ValueError("give exactly one of approved, happened and answer")
        if self.approved and self.revision is None:
            raise ValueError("an approval needs the revision of the request that the person saw")
        if self.args and not self.approved:
            raise ValueError("args go only with an approval")
        if self.result is not None and not self.happened:
            raise ValueError("a result goes only with a call that happened")
        if self.reason and self.approved is None:
            raise ValueError("a reason goes only with an approval or a rejection")
        return self


class PostedOperation(Record):
    """The body of `POST /api/operations`."""

    model_config = ConfigDict(extra="forbid")

    action: Action
    run_ids: tuple[str, ...] = Field(min_length=1, max_length=_MOST_RUNS)
    by: str | None = None
    reason: str = ""
    text: str = ""

    @model_validator(mode="after")
    def _has_text_to_send(self) -> Self:
        if (self.action == "send") != bool(self.text.strip()):
            raise ValueError("send needs a text, and no other action takes one")
        return self


class PostedPause(Record):
    """The body of `POST /api/pauses`."""

    # A misspelt `tool` must not pause the whole task queue.
    model_config = ConfigDict(extra="forbid")

    action: Literal["pause", "resume"]
    task_queue: str
    name: str | None = None
    tool: str | None = None
    run_id: str | None = None
    by: str | None = None
    reason: str = ""

    @model_validator(mode="after")
    def _has_one_scope(self) -> Self:
        if self.run_id is not None and (self.action == "pause" or self.name or self.tool):
            raise ValueError("run_id goes only with resume, and with no name or tool")
        return self


async def read_body(request: Request, kind: type[R], what: str) -> R:
    # No form on another site can send this type.
    if request.headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, f"Send the {what} as application/json.")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_BYTES:
            raise HTTPException(413, f"The {what} may take {_MOST_BYTES:,} bytes at most.")
    try:
        given = json.loads(body, parse_float=_exact, parse_constant=_no_number)
        return kind.model_validate(to_json(given))
    except ValidationError as error:
        raise UsageError(f"The {what} is not valid: {explain(error)}.") from None
    except UsageError:
        raise
    except (ValueError, RecursionError, InvalidOperation) as error:
        raise UsageError(f"The {what} is not JSON: {error}.") from None


def _exact(text: str) -> float:
    number = float(text)
    if Decimal(repr(number)) != Decimal(text):
        raise UsageError(
            f"{text[:50]} would be rounded. Use fewer digits, or send an exact amount as a string."
        )
    return number


def _no_number(text: str) -> NoReturn:
    raise ValueError(f"{text} is not a number")
