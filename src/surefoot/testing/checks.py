"""What a run is expected to have done, and checking a trajectory against it. Pure."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Any, Literal, TypeAlias, TypedDict, Unpack

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictStr,
    ValidationError,
    model_validator,
)

from surefoot.errors import UsageError
from surefoot.records.base import Json, JsonObject, Record, call_text, one_line, to_json, to_text
from surefoot.records.events import CallStatus
from surefoot.records.messages import ToolCall
from surefoot.records.results import Status
from surefoot.records.specs import ToolSpec
from surefoot.records.trajectory import ToolStep, Trajectory
from surefoot.records.validation_errors import explain
from surefoot.testing.schemas import misfits

Order: TypeAlias = Literal["in_order", "any", "exact"]
Calls: TypeAlias = Sequence[str | ToolCall | Mapping[str, Any]]


class Checks(TypedDict, total=False):
    """The keywords of `expect`."""

    status: Status
    stop_reason: str
    output: object
    output_fields: Mapping[str, object]
    output_contains: str | Sequence[str]
    output_excludes: str | Sequence[str]
    output_matches: str
    calls: Calls
    order: Order
    forbidden: Calls
    max_turns: int
    max_cost_usd: float


def expect(trajectory: Trajectory, **checks: Unpack[Checks]) -> None:
    """Raise `AssertionError`, with every reason, unless the run did as the checks say.

    Args:
        trajectory: From `run.trajectory()` or `load_trajectory`.
        status: How the run ended. `"completed"` unless given, or `stop_reason` is.
        output: The whole output.
        output_fields: Some fields of the output.
        output_contains: Text that the output has, in any case.
        output_excludes: Text that it has not.
        output_matches: A regular expression that is found in it.
        calls: Calls that went through: tools' names, or `call(tool, **some_of_its_arguments)`.
        order: `"in_order"`, with others allowed between; `"any"`; or `"exact"`: these and no more.
        forbidden: Calls that were not so much as tried.
    """
    __tracebackhide__ = True
    try:
        expected = Expected.model_validate(checks)
    except ValidationError as error:
        raise UsageError(f"expect: {explain(error)}.") from None
    if trajectory.targets:
        tools = [tool for target in trajectory.targets for tool in (*target.tools, *target.helpers)]
        expected.check_names(tools, also={call.tool for call in trajectory.tool_calls})
    if faults := expected.faults(trajectory):
        raise AssertionError("\n".join([f"Run {trajectory.run_id} is not as expected:", *faults]))


class Written(Record):
    """What a person writes. A misspelt key must not turn a check off, and nor may an empty one."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _is_clear(cls, given: object) -> object:
        for key, value in given.items() if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"there is no key {key!r}. Use: {', '.join(cls.model_fields)}")
            if value is None and key not in ("output", "returns", "task"):
                raise ValueError(f"{key} has no value. Give it one, or leave it out")
        return given


class WantedCall(Written):
    tool: StrictStr
    args: JsonObject = {}
    status: CallStatus | None = None

    def matches(self, call: ToolStep, usual_status: CallStatus | None) -> bool:
        status = self.status or usual_status or call.status
        return (call.tool, call.status) == (self.tool, status) and _has(call.args, self.args)

    def __str__(self) -> str:
        text = call_text(self.tool, self.args) if self.args else self.tool
        return f"{text} ({self.status})" if self.status else text


def _as_call(given: object) -> object:
    if isinstance(given, ToolCall):
        return {"tool": given.name, "args": given.args}
    return {"tool": given} if isinstance(given, str) else given


def one_or_many(given: object) -> object:
    return [given] if isinstance(given, str | dict | BaseModel) else given


_Texts = Annotated[
    tuple[Annotated[StrictStr, Field(min_length=1)], ...], BeforeValidator(one_or_many)
]
_Calls = Annotated[
    tuple[Annotated[WantedCall, BeforeValidator(_as_call)], ...], BeforeValidator(one_or_many)
]


class Expected(Written):
    status: Status | None = None
    stop_reason: StrictStr | None = None
    output: Annotated[Json, BeforeValidator(to_json)] = None
    output_fields: Annotated[JsonObject | None, BeforeValidator(to_json)] = None
    output_contains: _Texts = ()
    output_excludes: _Texts = ()
    output_matches: re.Pattern[str] | None = None
    calls: _Calls = ()
    order: Order = "in_order"
    forbidden: _Calls = ()
    max_turns: int | None = Field(default=None, ge=0, strict=True)
    max_cost_usd: float | None = Field(default=None, ge=0, strict=True, allow_inf_nan=False)

    def check_names(self, tools: Sequence[ToolSpec], also: set[str]) -> None:
        """Raise `UsageError` for a call that no run could make: forbidding it would always pass."""
        for wanted in (*self.calls, *self.forbidden):
            named = [tool for tool in tools if tool.name == wanted.tool]
            if not named and wanted.tool not in also:
                known = ", ".join(sorted({tool.name for tool in tools})) or "none"
                raise UsageError(f"There is no tool {wanted.tool!r}. The tools are: {known}.")
            faults = [list(misfits(wanted.args, tool.parameters)) for tool in named]
            if faults and all(faults):
                raise UsageError(f"No call can match {wanted}: {faults[0][0]}.")

    def faults(self, run: Trajectory) -> list[str]:
        ending = list(self._ending(run))
        output = [] if ending else self._output(run.output)
        return [*ending, *output, *self._calls(run), *self._spending(run)]

    def _ending(self, run: Trajectory) -> Iterator[str]:
        status = self.status or (run.state if self.stop_reason else "completed")
        if run.state != status or self.stop_reason not in (None, run.stop_reason):
            why = f" {run.why.splitlines()[0]}" if run.why else ""
            how = f"{run.state} ({run.stop_reason})" if run.stop_reason else run.state
            yield f"The run is {how}, not {self.stop_reason or status}.{why}"

    def _output(self, output: Json) -> Iterator[str]:
        text, shown = to_text(output), _shown(output)
        if "output" in self.model_fields_set and not _has(output, self.output, whole=True):
            yield f"The output is {shown}, not {_shown(self.output)}."
        if self.output_fields is not None and not _has(output, self.output_fields):
            yield f"The output lacks {_shown(self.output_fields)}: it is {shown}."
        for part in self.output_contains:
            if _folded(part) not in _folded(text):
                yield f"The output lacks {part!r}: it is {shown}."
        for part in self.output_excludes:
            if _folded(part) in _folded(text):
                yield f"The output has {part!r}: it is {shown}."
        if self.output_matches and not self.output_matches.search(text):
            yield f"The output does not match {self.output_matches.pattern!r}: it is {shown}."

    def _calls(self, run: Trajectory) -> Iterator[str]:
        for wanted in self.forbidden:
            for call in run.tool_calls:
                if wanted.matches(call, None):
                    yield f"Step {call.number} is a forbidden call: {_made(call)}."
        calls = [call for call in run.tool_calls if not notifies(run, call)]
        made = f"The calls were: {', '.join(map(_made, calls[:12]))}" if calls else "None was made"
        made += ", …" if calls[12:] else "."
        later = iter(calls)
        if missing := _unmatched(self.calls, calls):
            yield f"No call of {missing} went as expected. {made}"
        elif self.order == "exact" and len(calls) > len(self.calls):
            yield f"There are {len(calls)} calls, not {len(self.calls)}. {made}"
        elif self.order != "any":
            for wanted in self.calls:
                if not any(wanted.matches(call, "ok") for call in later):
                    yield f"The call of {wanted} came too early. {made}"
                    return

    def _spending(self, run: Trajectory) -> Iterator[str]:
        turns, cost = run.usage.turns, run.usage.cost_usd
        if self.max_turns is not None and turns > self.max_turns:
            yield f"The run took {turns} turns, more than {self.max_turns}."
        if self.max_cost_usd is None:
            return
        if any(step.usage.turns and step.usage.cost_usd is None for step in run.model_calls):
            yield "The run's cost is not known. Give the model a price: Model(name, price=...)."
        elif cost and cost > self.max_cost_usd:
            yield f"The run cost ${cost:.4f}, more than ${self.max_cost_usd:g}."


def notifies(run: Trajectory, call: ToolStep) -> bool:
    """Whether this is the call of an `on_request` tool."""
    request = call.args.get("request")
    return isinstance(request, dict) and request.get("run_id") == run.run_id


def _unmatched(wanted: Sequence[WantedCall], calls: Sequence[ToolStep]) -> WantedCall | None:
    """One that is left over when each is given a call of its own, however that is done."""
    owners: dict[int, WantedCall] = {}

    def place(one: WantedCall, tried: set[int]) -> bool:
        for call in calls:
            if call.number not in tried and one.matches(call, "ok"):
                tried.add(call.number)
                if call.number not in owners or place(owners[call.number], tried):
                    owners[call.number] = one
                    return True
        return False

    return next((one for one in wanted if not place(one, set())), None)


def _has(value: Json, wanted: Json, *, whole: bool = False) -> bool:
    """Equality, but an object may have more keys than are wanted, unless it is wanted `whole`."""
    match value, wanted:
        case dict(), dict():
            fits = all(k in value and _has(value[k], v, whole=whole) for k, v in wanted.items())
            return fits and not (whole and len(value) > len(wanted))
        case list(), list():
            pairs = zip(value, wanted, strict=False)
            return len(value) == len(wanted) and all(_has(v, w, whole=whole) for v, w in pairs)
        case str(), int() | float() if re.fullmatch(r"-?\d+(\.\d+)?", value):
            # A Decimal is stored as text.
            return not isinstance(wanted, bool) and Decimal(value) == Decimal(repr(wanted))
        case str(), str():
            return unicodedata.normalize("NFC", value) == unicodedata.normalize("NFC", wanted)
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _shown(value: Json) -> str:
    return one_line(repr(value) if isinstance(value, str) else to_text(value), 200)


def _made(call: ToolStep) -> str:
    return call_text(call.tool, call.args) + ("" if call.status == "ok" else f" ({call.status})")
