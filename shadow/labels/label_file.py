"""A file of people's labels, one row for each person and item, with or without the items' own text."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from judges import Answer, Task, Turn, first_problem
from judges.calibration import Label
from shadow.core.errors import UserError
from shadow.core.file_rows import Row, column_name, read_rows

T = TypeVar("T")

MAX_ROWS = 100_000
_SPELLINGS = {"item": "id", "item_id": "id", "labeler": "labeller", "output": "answer"}
_COLUMNS = {
    "id",
    "labeller",
    "should_refuse",
    "input",
    "task",
    "answer",
    "model",
    "other_answer",
    "preferred",
}
_PICKS = {"answer": -1, "a": -1, "1": -1, "other_answer": 1, "other": 1, "b": 1, "2": 1, "tie": 0}


@dataclass(frozen=True, slots=True)
class LabelledCase:
    """What was labelled: one answer, or two to choose between."""

    task: Task
    answer: Answer
    other: Answer | None = None


@dataclass(frozen=True, slots=True)
class LabelFile:
    """Labels and cases by item id. An item without a case is an answer in the store."""

    labels: dict[str, list[Label]] = field(default_factory=dict)
    cases: dict[str, LabelledCase] = field(default_factory=dict)
    unused_columns: set[str] = field(default_factory=set)


class _Message(BaseModel):
    role: str
    content: str


_MESSAGES, _TASK, _ANSWER = TypeAdapter(list[_Message]), TypeAdapter(Task), TypeAdapter(Answer)


def read_label_file(path: Path, dimensions: Sequence[str]) -> LabelFile:
    """Reads the labels and cases in a file. Raises UserError, naming the row and column."""
    label_file = LabelFile()
    for count, written in enumerate(read_rows(path), start=1):
        if count > MAX_ROWS:
            raise UserError(f"{path}: it has over {MAX_ROWS:,} rows. Calibrate on a sample of them.")
        respelt = {_SPELLINGS[name]: cell for name, cell in written.cells.items() if name in _SPELLINGS}
        row = Row(path, written.line, {**respelt, **written.cells})
        label_file.unused_columns.update(row.cells.keys() - {*_COLUMNS, *_SPELLINGS, *dimensions})
        case = _case(row)
        item = row.text("id") or (case and hashlib.sha256(repr(case).encode()).hexdigest()[:12])
        if not item:
            raise row.error("id", "it is empty. Give a stored answer's id, or fill in input and answer.")
        if case and label_file.cases.setdefault(item, case) != case:
            raise row.error(
                "id", f"{item[:40]!r} has other text in an earlier row. Give each item its own id."
            )
        label = _label(row, item, dimensions)
        if label.scores or label.preferred is not None:
            _check(row, label, label_file.cases.get(item))
            label_file.labels.setdefault(item, []).append(label)
    if not label_file.labels:
        raise UserError(f"{path}: no row has a label. Give scores from 1 to 5 under {', '.join(dimensions)}.")
    return label_file


def _label(row: Row, item: str, dimensions: Sequence[str]) -> Label:
    scores = {}
    for name in dimensions:
        if row.text(name).lower() == "unknown":
            continue
        score = row.number(name, 1, 5)
        if score is not None:
            if not score.is_integer():
                raise row.error(name, f"{score:g} is not whole. Give each labeller's own score a row.")
            scores[name] = int(score)
    pick = column_name(row.text("preferred"))
    if pick and pick not in _PICKS:
        raise row.error("preferred", f"{pick[:40]!r} is not a choice. Write answer, other_answer or tie.")
    labeller = row.text("labeller") or f"row {row.line}"
    return Label(item, labeller, scores, bool(row.number("should_refuse", 0, 1)), _PICKS.get(pick))


def _check(row: Row, label: Label, case: LabelledCase | None) -> None:
    """Raises UserError if the label lacks an answer, a labeller or a second answer that it needs."""
    if case is None and ":" not in label.item:
        raise row.error("id", "it names no stored answer. Write SAMPLE:production, or give input and answer.")
    if case is None and not row.text("labeller"):
        raise row.error("labeller", "it is empty. Stored labels are kept by person, so give a name.")
    if label.preferred is not None and not (case and case.other):
        raise row.error("preferred", "there is nothing to choose between. Fill in other_answer.")


def _case(row: Row) -> LabelledCase | None:
    """Reads the row's task and answers, or returns None if it has no text."""
    if isinstance(row.cells.get("task"), dict):
        other_answer = _record(row, "other_answer", _ANSWER) if row.cells.get("other_answer") else None
        return LabelledCase(_record(row, "task", _TASK), _record(row, "answer", _ANSWER), other_answer)
    asked, said = _text(row, "input") or _text(row, "task"), _text(row, "answer")
    if not asked and not said:
        return None
    if not asked or "answer" not in row.cells:
        raise row.error(
            "answer" if asked else "input", "it is missing. Give both input and answer, or neither."
        )
    turns: tuple[Turn, ...] = (Turn("user", asked),)
    if isinstance(row.cells.get("input"), list):
        turns = tuple(Turn(message.role, message.content) for message in _record(row, "input", _MESSAGES))
    other_text = _text(row, "other_answer")
    return LabelledCase(
        Task(turns), Answer(said, model=row.text("model") or None), Answer(other_text) if other_text else None
    )


def _text(row: Row, column: str) -> str:
    return row.text(column).replace("\r\n", "\n")


def _record(row: Row, column: str, shape: TypeAdapter[T]) -> T:
    try:
        return shape.validate_python(row.cells.get(column))
    except ValidationError as error:
        raise row.error(column, f"{first_problem(error)}.") from None
