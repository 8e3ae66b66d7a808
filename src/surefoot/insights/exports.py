"""Trajectories in files: Surefoot's own exports, and OpenAI-style conversations with rewards."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from pydantic import AliasChoices, Field, StrictInt, StrictStr, ValidationError

from surefoot.errors import UsageError
from surefoot.insights.files import json_values, read_file
from surefoot.records.base import FORMAT, Json, JsonObject, Record, parse_json, to_json
from surefoot.records.messages import Message, ToolCall
from surefoot.records.models import Model, Setup, Usage
from surefoot.records.specs import Effect
from surefoot.records.trajectory import ModelStep, Step, ToolStep, Trajectory
from surefoot.records.transcripts import imported, no_result
from surefoot.records.validation_errors import explain

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_NO_TIME = datetime(1970, 1, 1, tzinfo=UTC)


def load_trajectories(path: str | Path) -> list[Trajectory]:
    """The trajectories and conversations in a file, or in the JSON files of a folder."""
    path = Path(path).expanduser()
    files = [path]
    if path.is_dir():
        named = (f for f in path.iterdir() if f.is_file() and not f.name.startswith("."))
        files = sorted(f for f in named if f.name.lower().removesuffix(".gz").endswith(_SUFFIXES))
    if runs := [run for file in files for run in _read(file)]:
        return runs
    raise UsageError(f"{path} holds no trajectory. Export one with `surefoot show ID --json`.")


def load_trajectory(path: str | Path) -> Trajectory:
    """The one trajectory in a file that `surefoot show ID --json` wrote."""
    first, *more = load_trajectories(path)
    if more:
        raise UsageError(f"{path} holds {1 + len(more)} trajectories. Give a file with one.")
    return first


def _read(file: Path) -> Iterator[Trajectory]:
    for place, value in json_values(read_file(file), str(file)):
        if isinstance(value, list) and value and isinstance(value[0], dict) and "role" in value[0]:
            value = {"messages": value}
        many = isinstance(value, list)
        for number, each in enumerate(value if many else [value], 1):
            where = f"{place}, item {number}" if many else place
            try:
                yield _trajectory(each, where)
            except ValidationError as error:
                raise UsageError(f"{where} cannot be read. {explain(error)[:500]}.") from None


def _trajectory(given: Json, where: str) -> Trajectory:
    keys = given.keys() if isinstance(given, dict) else set()
    if "format" in keys and not keys & {"messages", "traj"}:
        version = given["format"]
        if type(version) is not int or version < 1:
            raise UsageError(f"{where} has the format {version!r}, which Surefoot never wrote.")
        if version > FORMAT:
            raise UsageError(
                f"{where} is in format {version}, and this Surefoot reads up to {FORMAT}. Upgrade."
            )
        return _whole(Trajectory.model_validate(to_json(given), extra="ignore"), where)
    if keys & {"messages", "traj"}:
        return _Conversation.model_validate(to_json(given)).trajectory(where)
    raise UsageError(
        f'{where} is neither a trajectory, which has a "format", nor a conversation, which has '
        '"messages". Export a run with `surefoot show ID --json`.'
    )


def _whole(run: Trajectory, where: str) -> Trajectory:
    turns: set[int] = set()
    for step in run.model_calls:
        if not 0 <= step.setup < len(run.setups) or (
            step.continues and step.continues not in turns
        ):
            raise UsageError(f"{where}: step {step.number} refers to a part that is missing.")
        turns.add(step.number)
    return run


class _Conversation(Record):
    messages: list[JsonObject] = Field(validation_alias=AliasChoices("messages", "traj"))
    reward: float | None = Field(default=None, allow_inf_nan=False)
    task_id: StrictStr | StrictInt | None = None
    id: StrictStr | StrictInt | None = None
    name: str | None = None
    model: str | None = None
    effects: dict[str, Effect] = {}

    def trajectory(self, where: str) -> Trajectory:
        try:
            messages = imported(self.messages)
        except UsageError as error:
            raise UsageError(f"{where}: {str(error).replace('history[', 'messages[')}") from None
        steps = self._steps(messages)
        said = [m.content for m in messages if m.role == "assistant" and not m.tool_calls]
        return Trajectory(
            run_id=where if self.id is None else str(self.id),
            name=self.name or self.model or "imported",
            task=next((m.content for m in messages if m.role == "user"), None),
            state="completed",
            output=said[-1] if said else None,
            reward=self.reward,
            case=None if self.task_id is None else str(self.task_id),
            usage=Usage(turns=sum(isinstance(step, ModelStep) for step in steps)),
            started_at=_NO_TIME,
            setups=(Setup(model=Model(self.model or "unknown")),),
            steps=tuple(steps),
        )

    def _steps(self, messages: list[Message]) -> list[Step]:
        steps: list[Step] = []
        last, kept = None, 0
        unanswered: list[ToolCall] = []
        for index, message in enumerate(messages):
            number = len(steps) + 1
            if message.role == "assistant":
                turn = ModelStep(
                    number=number,
                    started_at=_NO_TIME,
                    model=self.model or "unknown",
                    setup=0,
                    continues=last,
                    kept=kept,
                    new_messages=tuple(messages[kept:index]),
                    reply=message,
                )
                steps.append(turn)
                last, kept, unanswered = number, index + 1, list(message.tool_calls)
            elif message.role == "tool":
                call = next(each for each in unanswered if each.id == message.tool_call_id)
                unanswered.remove(call)
                steps.append(self._call(number, call, message))
        return steps

    def _call(self, number: int, call: ToolCall, told: Message) -> ToolStep:
        failed = told.content.lstrip().lower().startswith("error")
        (result,) = (None,) if failed else parse_json(told.content) or (told.content,)
        return ToolStep(
            number=number,
            started_at=_NO_TIME,
            tool=call.name,
            args=call.args,
            effect=self.effects.get(call.name, "read"),
            status="cancelled" if told == no_result(call) else "error" if failed else "ok",
            result=result,
            error=told.content if failed else None,
            attempts=1,
        )
