"""Writes the config reference from the settings models, and the command reference from the CLI.

Run it as `python docs/generate.py`. The descriptions of the config's keys are in config-keys.toml.
"""

import json
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer.main
from pydantic import BaseModel, SecretStr, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from shadow import cli
from shadow.config import Config

DOCS = Path(__file__).parent
DESCRIPTIONS = DOCS / "config-keys.toml"

_NOTICE = "<!-- Written by docs/generate.py. Run `make docs` in place of editing this page. -->"
_CONFIG_INTRODUCTION = """# Config keys

This page lists every key of `shadow.toml`. [Configuration](configuration.md) says how the file is found, and
how to set a key in the environment. A duration is seconds, or text such as `"500ms"`, `"10m"` or `"3d"`. A
size is bytes, or text such as `"64MiB"`. A key with no default is unset."""
_COMMANDS_INTRODUCTION = """# Commands

This page lists every command and option. `--config FILE` names the config in place of `shadow.toml`, and
`--json` prints JSON. [Configuration](configuration.md#how-commands-find-results) has the exit statuses."""

_TYPE_NAMES = {
    bool: "true or false",
    int: "integer",
    float: "number",
    str: "text",
    SecretStr: "text",
    Path: "path",
}
_DURATION_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_SIZE_UNITS = {"GiB": 2**30, "MiB": 2**20, "KiB": 2**10, "B": 1}
# The model requires these keys, but its parent fills them in.
_FILLED_IN = {"alerts.rules.metric"}
_COMMON_OPTIONS = ("--config", "--json")


@dataclass(frozen=True)
class Key:
    path: str
    type: str
    default: str


@dataclass(frozen=True)
class Section:
    path: str
    title: str
    keys: tuple[Key, ...]


def pages() -> dict[Path, str]:
    """Returns the text of each generated page."""
    return {DOCS / "config-keys.md": config_page(), DOCS / "commands.md": commands_page()}


def descriptions() -> dict[str, str]:
    """Returns the description of each key and section, by its dotted path."""
    return tomllib.loads(DESCRIPTIONS.read_text(encoding="utf-8"))


def config_paths() -> set[str]:
    """Returns the dotted path of everything that needs a description."""
    paths = set()
    for section in _sections(Config.model_fields):
        paths.add(section.path)
        paths.update(key.path for key in section.keys)
    return paths - {""}


def config_page() -> str:
    described = descriptions()
    if missing := sorted(config_paths() - described.keys()):
        raise SystemExit(f"{', '.join(missing)}: no description. Add one to {DESCRIPTIONS.name}.")
    blocks = [_NOTICE, _CONFIG_INTRODUCTION]
    for section in _sections(Config.model_fields):
        if section.path:
            blocks += [f"## {section.title}", described[section.path]]
        rows = []
        for key in section.keys:
            name = key.path.rpartition(".")[2]
            rows.append((f"`{name}`", key.type, key.default, described[key.path]))
        if rows:
            blocks.append(_table(("key", "type", "default", "meaning"), rows))
    return "\n\n".join(blocks) + "\n"


def _sections(
    fields: dict[str, FieldInfo], path: str = "", header: str = "", title: str = ""
) -> Iterator[Section]:
    """Yields the section that has these fields, then those inside it. `header` is its name in TOML."""
    keys, inner_sections = [], []
    for name, field in fields.items():
        field_path = f"{path}.{name}".lstrip(".")
        if _models_in(field.annotation):
            inner_sections += _sections_of(field, field_path, f"{header}.{name}".lstrip("."))
        else:
            keys.append(_key(field_path, field))
    yield Section(path, title, tuple(keys))
    yield from inner_sections


def _sections_of(field: FieldInfo, path: str, header: str) -> Iterator[Section]:
    container = get_origin(field.annotation)
    if container is dict:
        header += ".NAME"
    title = f"`[[{header}]]`" if container in (tuple, list) else f"`[{header}]`"
    first, *others = models = _models_in(field.annotation)
    if not others:
        yield from _sections(first.model_fields, path, header, title)
        return

    # The models are told apart by `type`. The keys that all of them have are listed once.
    by_type = {model.model_fields["type"].default: model for model in models}
    shared = {"type": FieldInfo.from_annotation(Literal[*by_type])}
    for name, first_field in first.model_fields.items():
        if all(name in model.model_fields for model in others):
            shared.setdefault(name, first_field)
    yield from _sections(shared, path, header, title)
    for type_name, model in by_type.items():
        own = {name: own_field for name, own_field in model.model_fields.items() if name not in shared}
        yield from _sections(own, f"{path}.{type_name}", header, f"{title} of type `{type_name}`")


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for inner in get_args(annotation) for model in _models_in(inner)]


def _key(path: str, field: FieldInfo) -> Key:
    units = {}
    if _reads(field, "2m", as_value=120):
        type_name, units = "duration", _DURATION_UNITS
    elif _reads(field, "1MiB", as_value=2**20):
        type_name, units = "size", _SIZE_UNITS
    else:
        type_name = _type_name(field.annotation)

    if field.is_required():
        return Key(path, type_name, "" if path in _FILLED_IN else "required")
    default = field.get_default(call_default_factory=True)
    if default in (None, "", (), [], {}):
        return Key(path, type_name, "")
    if units:
        default = _in_largest_unit(default, units)
    return Key(path, type_name, _code(default))


def _reads(field: FieldInfo, text: str, as_value: int) -> bool:
    """Tells a duration or a size by what the field accepts, since each library has its own parser."""
    try:
        return TypeAdapter(field.rebuild_annotation()).validate_python(text) == as_value
    except ValidationError:
        return False


def _in_largest_unit(amount: float, units: dict[str, float]) -> str | float:
    for unit, scale in units.items():
        if (amount / scale).is_integer():
            return f"{amount / scale:g}{unit}"
    return amount


def _type_name(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type_name(arguments[0])
    if origin in (Union, UnionType):
        return " or ".join(_type_name(inner) for inner in arguments if inner is not NoneType)
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin in (tuple, list):
        return f"list of {_type_name(arguments[0])}"
    if origin is dict:
        return "table"
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return ", ".join(f"`{member.value}`" for member in annotation)
    return _TYPE_NAMES.get(annotation, "any")


def _code(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return f"`{json.dumps(value, default=str)}`"


def commands_page() -> str:
    root = typer.main.get_command(cli.build())
    blocks = [_NOTICE, _COMMANDS_INTRODUCTION, *_parameter_table(root)]
    panels: dict[str, list[str]] = {}
    for name, command in root.commands.items():
        panels.setdefault(command.rich_help_panel, []).extend(_command_blocks(f"shadow {name}", command))
    for panel, command_blocks in panels.items():
        blocks += [f"## {panel}", *command_blocks]
    return "\n\n".join(blocks) + "\n"


def _command_blocks(name: str, command: Any) -> Iterator[str]:
    """Yields the heading, summary, usage and parameters of a command, and then its subcommands'."""
    subcommands = getattr(command, "commands", {})
    if not subcommands or command.invoke_without_command:
        yield f"### {name}"
        yield " ".join(command.help.split())
        yield f"`{' '.join([name, *_usage(command)])}`"
        yield from _parameter_table(command)
    for subname, subcommand in subcommands.items():
        yield from _command_blocks(f"{name} {subname}", subcommand)


def _usage(command: Any) -> Iterator[str]:
    for parameter in _visible(command):
        if parameter.param_type_name == "argument":
            yield _spelling(parameter) if parameter.required else f"[{_spelling(parameter)}]"
    flags = {parameter.opts[0] for parameter in _visible(command) if parameter.param_type_name == "option"}
    if flags.difference(_COMMON_OPTIONS):
        yield "[OPTIONS]"
    yield from (f"[{flag}]" for flag in ("--json", "--config FILE") if flag.split()[0] in flags)


def _parameter_table(command: Any) -> Iterator[str]:
    rows = []
    for parameter in _visible(command):
        if parameter.opts[0] not in _COMMON_OPTIONS:
            rows.append((f"`{_spelling(parameter)}`", _shown_default(parameter), parameter.help or ""))
    if rows:
        yield _table(("parameter", "default", "meaning"), rows)


def _visible(command: Any) -> list[Any]:
    return [parameter for parameter in command.params if not parameter.hidden]


def _spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    if parameter.is_flag:
        return flags
    return f"{flags} {parameter.metavar or _choices(parameter) or parameter.name.upper()}"


def _choices(parameter: Any) -> str:
    type_name = _type_name(parameter.type_descriptor.annotation)
    return type_name.replace("`", "").replace(", ", "|") if type_name.startswith("`") else ""


def _shown_default(parameter: Any) -> str:
    if isinstance(parameter.show_default, str):
        return parameter.show_default
    if parameter.default is True:
        return f"`{parameter.opts[0]}`"
    return f"`{parameter.default}`" if parameter.default else ""


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [_row(header), "|" + "---|" * len(header), *map(_row, rows)]
    return "\n".join(lines)


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
