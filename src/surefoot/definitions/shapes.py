"""Python types and JSON Schemas, as things that check JSON and turn it into values."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaSerializer, SchemaValidator

from surefoot.definitions.lazy import consumed
from surefoot.errors import UsageError
from surefoot.records.base import Json, JsonObject, to_json
from surefoot.records.numbers import is_long_number, rounded
from surefoot.records.serialization import (
    has_generators,
    reads_its_aliases,
    with_lists_for_generators,
)
from surefoot.records.sets import with_sets_sorted
from surefoot.records.validation_errors import problems

Path = Sequence[str | int]

_WANTS_A_CONTAINER = re.compile(
    "(dict|mapping|model|model_attributes|dataclass|arguments|list|(named_)?tuple|(frozen_)?set"
    "|deque|ordered_dict|counter)_type"
)


class Invalid(Exception):
    def __init__(
        self, problems: list[str], misplaced_strings: Sequence[tuple[Path, str]] = ()
    ) -> None:
        super().__init__("; ".join(problems))
        self.problems = problems
        self.misplaced_strings = misplaced_strings
        """Those that stand where an object or a list belongs."""


class Shape(ABC):
    @property
    @abstractmethod
    def schema(self) -> JsonObject: ...

    @abstractmethod
    def parse(self, given: Json, *, ignoring: Collection[str] = ()) -> Any:
        """The validated value. Raises `Invalid`, unless only fields in `ignoring` are at fault."""

    def dump(self, value: Any) -> Json:
        return to_json(value)

    @property
    def dumped_schema(self) -> JsonObject:
        """Of what `dump` gives, whose fields may have other names than those that are read."""
        return self.schema

    def restore(self, stored: Json) -> Any:
        """A value that passed when it was recorded: as JSON, if the type has changed since."""
        try:
            return self.parse(stored)
        except Invalid:
            return stored


class WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class TypeShape(Shape):
    def __init__(self, hint: Any, generator: type[GenerateJsonSchema] = WithoutFieldTitles) -> None:
        self._adapter: TypeAdapter[Any] = TypeAdapter(hint)
        self._by_alias = reads_its_aliases(self._adapter.core_schema)
        self._generator = generator
        # For an `Iterable`, pydantic makes an iterator, which its first reader would empty.
        self._lazy = has_generators(self._adapter.core_schema)
        if self._lazy:
            eager = with_lists_for_generators(self._adapter.core_schema)
            self._adapter.validator = SchemaValidator(eager)
            self._adapter.serializer = SchemaSerializer(eager)

    @cached_property
    def schema(self) -> JsonObject:
        return self._adapter.json_schema(schema_generator=self._generator)

    @cached_property
    def dumped_schema(self) -> JsonObject:
        return self._adapter.json_schema(mode="serialization", by_alias=self._by_alias)

    def parse(self, given: Json, *, ignoring: Collection[str] = ()) -> Any:
        if self._lazy:
            self._refuse_strings_for_lists(given, ignoring)
        try:
            value = self._adapter.validate_json(json.dumps(given), by_alias=True, by_name=True)
            # A pydantic model keeps its own validator, and so its iterators.
            return consumed(value) if self._lazy else value
        except ValidationError as error:
            mistyped = (fault["input"] for fault in error.errors() if fault["type"] == "float_type")
            if shorter := _with_floats(given, mistyped):
                return self.parse(*shorter, ignoring=ignoring)
            if found := problems(error, ignoring=ignoring):
                strings = [
                    (fault["loc"], fault["input"])
                    for fault in error.errors()
                    if isinstance(fault["input"], str)
                    and _WANTS_A_CONTAINER.fullmatch(fault["type"])
                ]
                raise Invalid(found, strings) from None
            return given
        except Exception as error:
            raise Invalid([f"a validator raised {type(error).__name__}: {error}"]) from None

    def _refuse_strings_for_lists(self, given: Json, ignoring: Collection[str]) -> None:
        """A pydantic model would take a string for an `Iterable` of its letters."""
        try:
            self._as_json_schema.parse(given, ignoring=ignoring)
        except Invalid as error:
            if error.misplaced_strings:
                raise

    @cached_property
    def _as_json_schema(self) -> SchemaShape:
        return SchemaShape(self.schema)

    def dump(self, value: Any) -> Json:
        plain = self._adapter.dump_python(
            value, mode="json", by_alias=self._by_alias, round_trip=True, warnings=False
        )
        return with_sets_sorted(value, to_json(plain))


class SchemaShape(Shape):
    def __init__(self, schema: JsonObject) -> None:
        from jsonschema import SchemaError, validators
        from referencing import Registry

        from surefoot.definitions.patterns import FORMATS, with_unicode_patterns

        draft = validators.validator_for(schema)
        try:
            draft.check_schema(schema, format_checker=FORMATS)  # type: ignore[call-arg]
        except SchemaError as error:
            raise UsageError(f"This is not a JSON Schema: {error.message}.") from None
        self._schema = schema
        # Wherever it meets `$schema`, jsonschema goes back to its own validator.
        rules = {key: rule for key, rule in schema.items() if key != "$schema"}
        # An empty registry keeps a `$ref` from being fetched over the network.
        self._validator = with_unicode_patterns(draft)(rules, registry=Registry())

    @property
    def schema(self) -> JsonObject:
        return self._schema

    def parse(self, given: Json, *, ignoring: Collection[str] = ()) -> Any:
        from referencing.exceptions import Unresolvable

        try:
            errors = list(self._validator.iter_errors(given))
        except Unresolvable as error:
            raise Invalid([f"the schema refers to {error.ref}, which it lacks"]) from None
        except RecursionError:
            raise Invalid(["the schema refers to itself without end"]) from None
        except re.error as error:
            raise Invalid([f"the schema has a pattern that cannot be checked: {error}"]) from None
        causes = list(_with_causes(errors))
        if shorter := _with_floats(given, (cause.instance for cause in causes)):
            return self.parse(*shorter, ignoring=ignoring)
        faults = [(list(map(str, error.path)), error.message) for error in errors]
        found = [
            f"{'.'.join(path)}: {message[:300]}" if path else message[:300]
            for path, message in faults
            if not (path and path[0] in ignoring)
        ]
        if found:
            strings = [
                (list(cause.absolute_path), cause.instance)
                for cause in causes
                if isinstance(cause.instance, str) and cause.validator == "type"
                if "object" in cause.validator_value or "array" in cause.validator_value
            ]
            raise Invalid(found, strings)
        return given


def _with_causes(errors: Iterable[Any]) -> Iterator[Any]:
    for error in errors:
        yield error
        yield from _with_causes(error.context)


def _with_floats(given: Json, refused: Iterable[object]) -> tuple[Json] | tuple[()]:
    """The value with floats for the long numbers that were refused as strings, if there are any."""
    long = {str(value) for value in refused if is_long_number(value)}
    return (shorter,) if long and (shorter := rounded(given, long)) != given else ()


def shape_of(output: Any) -> Shape:
    """The shape of a type, or of a JSON Schema given as a dict."""
    if isinstance(output, dict):
        return SchemaShape(output)
    try:
        return _type_shape(output) if _hashable(output) else _type_shape.__wrapped__(output)
    except PydanticUserError:
        raise UsageError(
            f"{output!r} has no JSON form. Use a pydantic model, a dataclass or plain JSON types."
        ) from None


@lru_cache(maxsize=512)
def _type_shape(hint: Any) -> TypeShape:
    shape = TypeShape(hint)
    _ = shape.schema
    return shape


def _hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True
