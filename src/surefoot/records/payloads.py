"""Records as Temporal payloads.

They are written as plain UTF-8 JSON whatever payload converter a client has, so that the Temporal
UI and other SDKs can read them. A codec still applies.
"""

from __future__ import annotations

from typing import TypeVar

from pydantic import BaseModel, ValidationError
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from surefoot.errors import UsageError
from surefoot.records.base import FORMAT, Json, parse_json
from surefoot.records.validation_errors import explain
from surefoot.records.wire import ModelInput, ModelOutcome, Start, ToolInput, ToolOutcome

R = TypeVar("R", bound=BaseModel)

# There is one of these for every call, so their defaults are left out, and are part of the format.
_TERSE = (ModelInput, ModelOutcome, ToolInput, ToolOutcome)


def pack(record: BaseModel) -> RawValue:
    terse = isinstance(record, _TERSE)
    return pack_json(record.model_dump_json(exclude_defaults=terse))


def pack_json(text: str) -> RawValue:
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=text.encode()))


def unpack(kind: type[R], raw: RawValue) -> R:
    return kind.model_validate_json(raw.payload.data, extra="ignore")


def unpack_json(raw: RawValue) -> Json:
    """What anyone may have sent: its JSON value, or else its bytes as text."""
    text = raw.payload.data.decode(errors="replace")
    return (parse_json(text) or (text or None,))[0]


def read_start(given: Json) -> Start:
    if not (isinstance(given, dict) and isinstance(given.get("surefoot"), int)):
        return Start(surefoot=FORMAT, task=given)
    if given["surefoot"] > FORMAT:
        raise UsageError(f"The run is stored in format {given['surefoot']}. Upgrade Surefoot.")
    try:
        return Start.model_validate(given, extra="ignore")
    except ValidationError as error:
        raise UsageError(f"The run's input cannot be read: {explain(error)}.") from None
