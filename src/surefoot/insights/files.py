"""Reading JSON and YAML as people save them, and refusing what could be read in two ways."""

from __future__ import annotations

import gzip
import json
import math
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Final, NoReturn

import yaml

from surefoot.errors import UsageError
from surefoot.records.base import Json, JsonObject
from surefoot.text_files import decode_text

MAX_FILE_BYTES: Final = 1_000_000_000
_MOST_YAML_VALUES = 1_000_000
_SPACE = re.compile(r"[\s\ufeff]*")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_TRUTHS = {"true": True, "false": False, "null": None, "~": None, "": None}
_LIKE_A_TRUTH = ("yes", "no", "on", "off")
_LIKE_A_NUMBER = re.compile(
    r"[-+]?(\.?[0-9][0-9_]*\.?[0-9_]*(e[-+]?[0-9]+)?|0x[0-9a-f_]+|0[ob][0-7_]+|\.inf|\.nan)", re.I
)
_IN_CURLY_QUOTES = re.compile("[“„‘«][^“”‘»]*[”“’»]")

Placed = tuple[str, Json]
"""A value, behind the file and line that it comes from."""


def read_file(path: Path) -> str:
    try:
        with path.expanduser().open("rb") as file:
            zipped = file.peek(2).startswith(b"\x1f\x8b")
            data = (gzip.GzipFile(fileobj=file) if zipped else file).read(MAX_FILE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UsageError(f"{path} is a damaged gzip file. Compress it again.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"{path} holds more than {MAX_FILE_BYTES:,} bytes. Split it.")
    return decode_text(data, str(path))


def json_values(text: str, name: str) -> Iterator[Placed]:
    """Each value of a JSON file, of JSON Lines, or of several files joined."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_no_constant)
    end, line = 0, 1
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", end, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            at = text[error.pos : error.pos + 20].partition("\n")[0]
            raise UsageError(
                f"{name}, line {error.lineno}, is not JSON: {error.msg}, at {at!r}. JSON has no "
                "comments, and no comma before a closing bracket."
            ) from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{name}, line {line}: {error}.") from None
        yield f"{name}, line {line}", value
        line += text.count("\n", start, end)


def _object(pairs: list[tuple[str, Json]]) -> JsonObject:
    whole = dict(pairs)
    if len(whole) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {max(keys, key=keys.count)!r} is given twice. Keep one")
    return whole


def _no_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value. Use a number or null")


def yaml_values(text: str, name: str) -> Iterator[Placed]:
    """Each document, or each item of one that is a list. Only what JSON has is not text."""
    reader = _Yaml(text, name)
    try:
        for document in yaml.compose_all(text, yaml.BaseLoader):
            for node in document.value if isinstance(document, yaml.SequenceNode) else [document]:
                if node is not document or node.value != "":
                    yield reader.place(node), reader.value(node)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "Indent with spaces, and put quotes around text that has `: ` in it"
        fix = "Replace the file's no-break spaces with plain ones" if "\xa0" in text else fix
        fix = "Remove the ``` lines" if text.lstrip().startswith("```") else fix
        raise UsageError(f"{name}, line {line}, is not YAML: {error.problem}. {fix}.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        if isinstance(error, UsageError):
            raise
        raise UsageError(f"{name} cannot be read as YAML: {error}.") from None


class _Yaml:
    def __init__(self, text: str, name: str) -> None:
        self._text, self._name, self._values = text, name, 0

    def place(self, node: yaml.Node) -> str:
        return f"{self._name}, line {node.start_mark.line + 1}"

    def value(self, node: yaml.Node) -> Json:
        self._values += 1
        if self._values > _MOST_YAML_VALUES:
            self._refuse(node, f"the file expands to more than {_MOST_YAML_VALUES:,} values.")
        if self._text.startswith("!", node.start_mark.index) and not self._opens_with_key(node):
            self._refuse(node, "`!` begins a tag. Put quotes around text that begins with it.")
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item) for item in node.value]
        return self._mapping(node) if isinstance(node, yaml.MappingNode) else self._scalar(node)

    @staticmethod
    def _opens_with_key(node: yaml.Node) -> bool:
        return isinstance(node, yaml.MappingNode) and not node.flow_style

    def _mapping(self, node: yaml.MappingNode) -> JsonObject:
        merged: JsonObject = {}
        own: JsonObject = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                self._refuse(key, "a key must be text. Put quotes around text with braces in it.")
            if key.value in own:
                self._refuse(key, f"the key {key.value!r} is given twice. Keep one.")
            if node.flow_style and isinstance(item, yaml.ScalarNode) and self._is_missing(item):
                self._refuse(key, f"{key.value!r} has no value. Quote text that has a comma in it.")
            value = self.value(item)
            if key.value != "<<" or key.style:
                own[key.value] = value
                continue
            for part in value if isinstance(value, list) else [value]:
                if not isinstance(part, dict):
                    self._refuse(key, "`<<` takes a mapping, such as `*base`.")
                merged = part | merged
        return merged | own

    @staticmethod
    def _is_missing(node: yaml.ScalarNode) -> bool:
        return not (node.value or node.style)

    def _scalar(self, node: yaml.Node) -> Json:
        text: str = node.value
        if getattr(node, "style", None):
            return text
        if text and re.match(r" #\S", self._text[node.end_mark.index : node.end_mark.index + 3]):
            self._refuse(node, f"the # after {text!r} begins a comment. Put the text in quotes.")
        if text.lower() in _TRUTHS:
            return _TRUTHS[text.lower()]
        if _NUMBER.fullmatch(text) and math.isfinite(float(text)):
            return json.loads(text)
        if text.lower() in _LIKE_A_TRUTH:
            self._refuse(node, f'{text} is ambiguous. Write "{text}" for text, or true or false.')
        if _LIKE_A_NUMBER.fullmatch(text):
            self._refuse(node, f'{text} is ambiguous. Write "{text}" for text, or a plain number.')
        if _IN_CURLY_QUOTES.fullmatch(text):
            self._refuse(node, f'{text} is in curly quotes, which YAML keeps. Use "straight" ones.')
        return text

    def _refuse(self, node: yaml.Node, why: str) -> NoReturn:
        raise UsageError(f"{self.place(node)}: {why}")
