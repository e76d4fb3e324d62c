"""Reads a suite from YAML or JSON Lines, and adds tasks to one."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from shadow.core.errors import UserError
from shadow.core.file_rows import column_name, read_rows
from shadow.suites import yaml_text
from shadow.suites.suite import Suite, SuiteTask

MAX_BYTES = 64 * 2**20
_NEW = "version: 1\n"
_ADVICE = {
    "extra_forbidden": "no such field",
    "unexpected_keyword_argument": "no such field",
    "missing": "it is missing",
    "too_short": "it is empty",
    "tuple_type": "this is a list. Write it like [a, b], or begin each entry with a dash",
    "string_type": "this is text. Put it in quotes",
    "union_tag_not_found": "type: it is missing",
}


def load(path: Path) -> Suite:
    """Raises UserError, which names the task and the field."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES // 2**20} MiB. Split the suite")
        document = _from_lines(path) if _is_lines(path) else yaml_text.parse(path.read_text("utf-8-sig"))
        return _validated(document, path.stem)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise UserError(f"{path}: {error}.") from None


def as_yaml(tasks: Sequence[SuiteTask]) -> str:
    """A whole suite file that holds these tasks."""
    return yaml_text.with_tasks(_NEW, [_written(task) for task in tasks])


def append(path: Path, tasks: Sequence[SuiteTask]) -> None:
    """Creates the file if need be. What it held stays as it was written, and a failure changes nothing."""
    draft = path.with_name(f".draft-{path.name}")
    try:
        if _is_lines(path):
            old = path.read_text("utf-8-sig").rstrip() if path.exists() else '{"version": 1}'
            lines = (json.dumps(_written(task), ensure_ascii=False) for task in tasks)
            text = "\n".join([old, *lines, ""])
        else:
            old = path.read_text("utf-8-sig") if path.exists() else _NEW
            text = yaml_text.with_tasks(old, [_written(task) for task in tasks])
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, "utf-8")
        try:
            load(draft)
            draft.replace(path.resolve())
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    except ValueError as error:
        raise UserError(f"{path}: {error}.") from None


def _is_lines(path: Path) -> bool:
    return path.suffix.lower() in (".jsonl", ".ndjson")


def _written(task: SuiteTask) -> dict[str, Any]:
    fields = task.model_dump(mode="json", exclude_defaults=True)
    graders = [{"type": each.type, **own} for each, own in zip(task.graders, fields["graders"], strict=True)]
    # These are written out even where they hold their defaults, since a reader should weigh them.
    spelled = task.model_dump(mode="json", include={"id", "kind", "purpose", *fields.keys() & {"recorded"}})
    return {"id": task.id, "kind": "", "purpose": "", **fields, **spelled, "graders": graders}


def _from_lines(path: Path) -> object:
    """A first line that is no task holds the suite's own settings."""
    first, *rest = (row.cells for row in read_rows(path))
    return [first, *rest] if first.keys() & {"id", "input", "graders"} else {"tasks": rest, **first}


def _validated(document: object, name: str) -> Suite:
    if not isinstance(document, dict | list):
        raise ValueError("there are no tasks. List them under `tasks:`")
    values = _tidy(document if isinstance(document, dict) else {"tasks": document})
    if (version := str(values.pop("version", 1))) not in ("1", "1.0"):
        raise ValueError(
            f"version: it is {version[:20]}, and only 1 is known. For a later release's, upgrade"
        )
    if isinstance(values.get("tasks"), list):
        values["tasks"] = [_tidy(each) if isinstance(each, dict) else each for each in values["tasks"]]
    try:
        return Suite.model_validate({"name": name, **values})
    except ValidationError as error:
        raise ValueError(_explain(error, values)) from None


def _tidy(fields: Mapping[object, Any]) -> dict[str, Any]:
    """Keys may be in any case, and an empty field is an absent one."""
    return {column_name(str(key)): value for key, value in fields.items() if value is not None}


def _explain(error: ValidationError, values: Mapping[str, Any]) -> str:
    # A misspelt field also shows up as a missing one, so it is the better thing to report.
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    place, parts = list(problem["loc"]), []
    if place[:1] == ["tasks"] and len(place) > 1:
        index = int(place[1])
        task, place = values["tasks"][index], place[2:]
        named = isinstance(task, dict) and task.get("id")
        parts.append(f"task {str(named)[:200] if named else f'number {index + 1}'}")
    if place[:1] == ["graders"]:
        # pydantic names the grader's type after its index.
        del place[2:3]
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
    cause = _ADVICE.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    cause = re.sub(r"Input tag (.*) found using 'type' .* tags:", r"type: \1 is not one of", cause)
    return " ".join(": ".join(filter(None, [*parts, field, cause])).split())
