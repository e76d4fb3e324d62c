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
_EMPTY_SUITE = "version: 1\n"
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
    """Reads and validates a suite file. Raises UserError, which names the task and the field."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES // 2**20} MiB. Split the suite")
        if _is_json_lines(path):
            document = _read_json_lines(path)
        else:
            document = yaml_text.parse(path.read_text("utf-8-sig"))
        return _validated(document, path.stem)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise UserError(f"{path}: {error}.") from None


def as_yaml(tasks: Sequence[SuiteTask]) -> str:
    """Returns the text of a whole suite file that holds these tasks."""
    return yaml_text.with_tasks(_EMPTY_SUITE, [_written(task) for task in tasks])


def append(path: Path, tasks: Sequence[SuiteTask]) -> None:
    """Adds tasks to a suite file, which it creates if need be.

    What the file held stays as it was written. A failure raises UserError and changes nothing.
    """
    draft = path.with_name(f".draft-{path.name}")
    try:
        if _is_json_lines(path):
            old = path.read_text("utf-8-sig").rstrip() if path.exists() else '{"version": 1}'
            lines = (json.dumps(_written(task), ensure_ascii=False) for task in tasks)
            text = "\n".join([old, *lines, ""])
        else:
            old = path.read_text("utf-8-sig") if path.exists() else _EMPTY_SUITE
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


def _is_json_lines(path: Path) -> bool:
    return path.suffix.lower() in (".jsonl", ".ndjson")


def _written(task: SuiteTask) -> dict[str, Any]:
    """Returns a task's fields as a file should hold them, with most defaults left out."""
    fields = task.model_dump(mode="json", exclude_defaults=True)
    graders = []
    for grader, settings in zip(task.graders, fields["graders"], strict=True):
        graders.append({"type": grader.type, **settings})
    # These fields are written out even where they hold their defaults, since a reader should weigh them.
    in_full = {"id", "kind", "purpose"}
    if "recorded" in fields:
        in_full.add("recorded")
    explicit = task.model_dump(mode="json", include=in_full)
    # The empty values only put these keys first. `explicit` fills them in.
    return {"id": task.id, "kind": "", "purpose": "", **fields, **explicit, "graders": graders}


def _read_json_lines(path: Path) -> object:
    """Reads one task from each line. A first line that is no task holds the suite's own settings."""
    first, *rest = (row.cells for row in read_rows(path))
    if first.keys() & {"id", "input", "graders"}:
        return [first, *rest]
    return {"tasks": rest, **first}


def _validated(document: object, name: str) -> Suite:
    if not isinstance(document, dict | list):
        raise ValueError("there are no tasks. List them under `tasks:`")
    values = _tidy(document if isinstance(document, dict) else {"tasks": document})
    version = str(values.pop("version", 1))
    if version not in ("1", "1.0"):
        raise ValueError(
            f"version: it is {version[:20]}, and only 1 is known. For a later release's, upgrade"
        )
    if isinstance(values.get("tasks"), list):
        values["tasks"] = [_tidy(task) if isinstance(task, dict) else task for task in values["tasks"]]
    try:
        return Suite.model_validate({"name": name, **values})
    except ValidationError as error:
        raise ValueError(_explain(error, values)) from None


def _tidy(fields: Mapping[object, Any]) -> dict[str, Any]:
    """Normalises keys, which may be in any case, and drops empty fields as if they were absent."""
    return {column_name(str(key)): value for key, value in fields.items() if value is not None}


def _explain(error: ValidationError, values: Mapping[str, Any]) -> str:
    """Words one of pydantic's errors as the task, the field and the cause."""
    # A misspelt field also shows up as a missing one, so it is the better thing to report.
    problem = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    place, parts = list(problem["loc"]), []
    if place[:1] == ["tasks"] and len(place) > 1:
        index = int(place[1])
        task, place = values["tasks"][index], place[2:]
        if isinstance(task, dict) and task.get("id"):
            parts.append(f"task {str(task['id'])[:200]}")
        else:
            parts.append(f"task number {index + 1}")
    if place[:1] == ["graders"]:
        # pydantic names the grader's type after its index.
        del place[2:3]
    field = _field_path(place)
    cause = _ADVICE.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    cause = re.sub(r"Input tag (.*) found using 'type' .* tags:", r"type: \1 is not one of", cause)
    return " ".join(": ".join(filter(None, [*parts, field, cause])).split())


def _field_path(place: Sequence[int | str]) -> str:
    """Writes a place in the document like `graders[0].path`."""
    path = ""
    for part in place:
        path += f"[{part}]" if isinstance(part, int) else f".{part}"
    return path.lstrip(".")
