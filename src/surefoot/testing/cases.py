"""The cases of an eval, and the files that hold them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

from pydantic import BeforeValidator, Field, StrictStr, ValidationError, model_validator

from surefoot.errors import UsageError
from surefoot.insights.files import Placed, json_values, read_file
from surefoot.insights.yaml_files import yaml_values
from surefoot.records.base import Json, JsonObject, checked_json, one_line, to_json, to_text
from surefoot.records.validation_errors import explain
from surefoot.testing.checks import Expected, Written, one_or_many

Cases: TypeAlias = str | Path | Iterable[Mapping[str, Any]]


class Outcome(Written):
    """What a tool gives in one case, in place of running."""

    returns: Annotated[Json, BeforeValidator(to_json)] = None
    fails: StrictStr | None = None

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise ValueError("give either `returns` or `fails`")
        return self


class Case(Written):
    name: StrictStr = ""
    task: Json = None
    caller: JsonObject | None = None
    history: tuple[JsonObject, ...] = ()
    tools: dict[
        str, Annotated[list[Outcome], BeforeValidator(one_or_many), Field(min_length=1)]
    ] = {}
    """By tool: the outcomes of its calls in turn. The last one repeats."""
    reject: Annotated[tuple[StrictStr, ...], BeforeValidator(one_or_many)] = ()
    """The tools whose requests are rejected. All others are approved."""
    answers: tuple[Json, ...] = ()
    """For the run's questions, in turn. Any further one is declined."""
    expect: Expected = Expected()


def read_cases(given: Cases) -> list[tuple[str, Case]]:
    """Each case behind its place, with a name of its own."""
    if isinstance(given, str | Path):
        written: Iterable[Placed] = _in_file(Path(given))
    else:
        written = ((f"cases[{index}]", dict(case)) for index, case in enumerate(given))
    cases: dict[str, tuple[str, Case]] = {}
    for number, (place, value) in enumerate(written, 1):
        if not isinstance(value, dict):
            raise UsageError(f"{place} is not a case. A case has keys such as `task` and `expect`.")
        try:
            case = Case.model_validate(value)
        except ValidationError as error:
            said = explain(error).replace("a valid string", "text, so put it in quotes")
            said = said.replace(
                "a valid list", "`{returns: ...}`, `{fails: ...}` or a list of them"
            )
            raise UsageError(f"{place}: {said}.") from None
        task = to_text(checked_json(case.task, place))
        name = case.name or f"{number}. {one_line(task, 40)}"
        if name in cases:
            raise UsageError(f"{place}: {cases[name][0]} has the name {name!r} too. Rename one.")
        cases[name] = place, case.model_copy(update={"name": name})
    if not cases:
        where = given if isinstance(given, str | Path) else "The list"
        raise UsageError(f"{where} has no cases. Write one, such as `- task: Refund order 17`.")
    return list(cases.values())


def _in_file(path: Path) -> Iterator[Placed]:
    text = read_file(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    is_json = suffix in (".json", ".jsonl", ".ndjson") or (
        suffix not in (".yaml", ".yml") and text.lstrip().startswith(("{", "["))
    )
    for place, value in (json_values if is_json else yaml_values)(text, str(path)):
        if isinstance(value, dict) and list(value) == ["cases"]:
            value = value["cases"]
        if isinstance(value, list):
            yield from ((f"{place}, case {n}", case) for n, case in enumerate(value, 1))
        else:
            yield place, value
