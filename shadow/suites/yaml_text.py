"""Reads a suite's YAML with JSON's types, writes it legibly, and adds tasks without losing comments."""

import re
import textwrap
from collections.abc import Sequence
from functools import cache
from typing import Any

import yaml

MAX_VALUES = 2_000_000
# A value is text unless JSON would spell it so. Thus `no`, `010`, `12:30` and `2026-01-02` stay as typed.
_PLAIN = {
    "null": r"null|~|",
    "bool": r"true|false",
    "int": r"0|-?[1-9]\d*",
    "float": r"-?(0|[1-9]\d*)\.\d+([eE][-+]?\d+)?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)
for _name, _pattern in _PLAIN.items():
    for _class in (_Loader, _Dumper):
        _class.add_implicit_resolver(f"tag:yaml.org,2002:{_name}", re.compile(rf"({_pattern})\Z"), None)


def parse(text: str) -> object:
    """Parses a document. Raises ValueError if it is invalid, too large, or gives a key twice."""

    @cache
    def size(node: yaml.Node) -> int:
        if isinstance(node, yaml.MappingNode):
            _require_distinct([key for key, _ in node.value])
            return 1 + sum(size(value) for _, value in node.value)
        if isinstance(node, yaml.SequenceNode):
            return 1 + sum(map(size, node.value))
        return 1

    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root and size(root) > MAX_VALUES:
            raise ValueError(f"its aliases expand to over {MAX_VALUES:,} values. Split the suite")
        return root and loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(f"{place}not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise ValueError(f"not valid YAML: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def dump(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def with_tasks(text: str, tasks: Sequence[object]) -> str:
    """Returns the document with these tasks after its own. Raises ValueError if those are in brackets."""
    text = text.removesuffix("\n") + "\n"
    root = yaml.compose(text, _Loader)
    listed = root
    if isinstance(root, yaml.MappingNode):
        listed = next((value for key, value in root.value if key.value.lower() == "tasks"), None)
    if listed is None:
        return f"{text}tasks:\n{textwrap.indent(dump(tasks), '  ')}"
    start, end = listed.start_mark, listed.end_mark
    if not listed.value:
        return f"{text[: start.index].rstrip()}\n{textwrap.indent(dump(tasks), '  ')}{text[end.index :]}"
    if text[start.index] == "[":
        raise ValueError("tasks: they are in [brackets]. Begin each with a dash, so that more can follow")
    return text[: end.index] + textwrap.indent(dump(tasks), " " * start.column) + text[end.index :]


def _require_distinct(keys: Sequence[yaml.Node]) -> None:
    seen = set()
    for key in keys:
        if str(key.value) in seen:
            raise ValueError(f"line {key.start_mark.line + 1}: {key.value} is given twice. Remove one")
        seen.add(str(key.value))
