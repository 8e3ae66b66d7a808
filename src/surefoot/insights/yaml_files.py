"""Reading YAML as JSON's values, and refusing what could be read in two ways."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NoReturn

import yaml

from surefoot.errors import UsageError
from surefoot.insights.files import Placed

_MOST_VALUES = 1_000_000
_TAG = "tag:yaml.org,2002:"
_INTEGER = r"-?(0|[1-9][0-9]{0,307})"

_PLAIN = {
    f"{_TAG}null": r"null|~|",
    f"{_TAG}bool": r"true|false",
    f"{_TAG}int": _INTEGER,
    f"{_TAG}float": rf"{_INTEGER}\.[0-9]+",
    f"{_TAG}merge": r"<<",
    "like_bool": r"yes|no|on|off",
    "like_number": r"[-+]?(\.?[0-9][0-9_]*\.?[0-9_]*(e[-+]?[0-9]+)?|0x[0-9a-f_]+|0[ob][0-7_]+"
    r"|\.inf|\.nan)",
    "curly_quotes": "[“„‘«][^“”‘»]*[”“’»]",
}
"""By tag: the unquoted values that get it. The first that fits counts, and all others are text."""

_REFUSED = {
    "like_bool": '{0} is ambiguous. Write "{0}" for text, or true or false.',
    "like_number": '{0} is ambiguous. Write "{0}" for text, or a plain number.',
    "curly_quotes": '{0} is in curly quotes, which YAML keeps. Use "straight" ones.',
}


def yaml_values(text: str, name: str) -> Iterator[Placed]:
    """Each document, or each item of one that is a list. Only what JSON has is not text."""
    try:
        yield from _Loader(text, name).values()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "Indent with spaces, and put quotes around text that has `: ` in it"
        fix = "Replace the file's no-break spaces with plain ones" if "\xa0" in text else fix
        fix = "Remove the ``` lines" if text.lstrip().startswith("```") else fix
        if isinstance(error, yaml.constructor.ConstructorError):
            fix = "`<<` takes a mapping, such as `*base`"
        raise UsageError(f"{name}, line {line}, is not YAML: {error.problem}. {fix}.") from None
    except UsageError:
        raise
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise UsageError(f"{name} cannot be read as YAML: {error}.") from None


class _Loader(yaml.SafeLoader):
    """PyYAML builds the values. It has no option for any of the checks here."""

    yaml_implicit_resolvers: dict[Any, Any] = {
        None: [(tag, re.compile(rf"({pattern})\Z", re.I)) for tag, pattern in _PLAIN.items()]
    }

    def __init__(self, text: str, name: str) -> None:
        super().__init__(text)
        self._text, self._name, self._count = text, name, 0

    def values(self) -> Iterator[Placed]:
        while self.check_node() and (document := self.get_node()):
            self._check(document)
            for node in document.value if isinstance(document, yaml.SequenceNode) else [document]:
                if node is not document or node.value != "":
                    yield self._place(node), self.construct_document(node)

    def get_token(self) -> Any:
        if isinstance(token := super().get_token(), yaml.TagToken):
            self._refuse(token, "`!` begins a tag. Put quotes around text that begins with it.")
        return token

    def _check(self, node: yaml.Node) -> None:
        self._count += 1
        if self._count > _MOST_VALUES:
            self._refuse(node, f"the file expands to more than {_MOST_VALUES:,} values.")
        if isinstance(node, yaml.SequenceNode):
            for item in node.value:
                self._check(item)
        elif isinstance(node, yaml.MappingNode):
            self._check_mapping(node)
        elif isinstance(node, yaml.ScalarNode) and node.value and not node.style:
            if re.match(r" #\S", self._text[node.end_mark.index : node.end_mark.index + 3]):
                why = f"the # after {node.value!r} begins a comment. Put the text in quotes."
                self._refuse(node, why)
            if node.tag in _REFUSED:
                self._refuse(node, _REFUSED[node.tag].format(node.value))

    def _check_mapping(self, node: yaml.MappingNode) -> None:
        keys: set[str] = set()
        for index, (key, item) in enumerate(node.value):
            if not isinstance(key, yaml.ScalarNode):
                self._refuse(key, "a key must be text. Put quotes around text with braces in it.")
            if key.value in keys:
                self._refuse(key, f"the key {key.value!r} is given twice. Keep one.")
            if node.flow_style and item.value == "" and not item.style:
                self._refuse(key, f"{key.value!r} has no value. Quote text that has a comma in it.")
            self._check(item)
            keys.add(key.value)
            if key.tag != f"{_TAG}merge":
                text = yaml.ScalarNode(f"{_TAG}str", key.value, key.start_mark, key.end_mark)
                node.value[index] = text, item

    def _place(self, part: yaml.Node | yaml.Token) -> str:
        return f"{self._name}, line {part.start_mark.line + 1}"

    def _refuse(self, part: yaml.Node | yaml.Token, why: str) -> NoReturn:
        raise UsageError(f"{self._place(part)}: {why}")


# Anywhere but as a key, `<<` is text.
_Loader.add_constructor(f"{_TAG}merge", lambda _, node: node.value)
