"""Reads pairs that were recorded in a file: a row for each pair, or with an `arm` column for each side."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product

from shadow.core.errors import UserError
from shadow.core.file_rows import Row
from stats import scale_of
from stats.store import PairRow, moment

MAX_PAIRS = 1_000_000
SIDES = ("production", "candidate")
_NO_TIME = moment(0)
LARGEST_AMOUNT = 1e12
_ARMS = {"production": "production", "baseline": "production", "candidate": "candidate"}
# What benchmarks such as tau-bench call the same things.
_ALIASES = {
    "id": ("task_id",),
    "session": ("session_id",),
    "slice": ("domain",),
    "success": ("reward",),
    "cost": ("agent_cost",),
    "latency": ("duration_s",),
}


@dataclass(frozen=True, slots=True)
class Recorded:
    """One pair. `texts` are its input and both answers, where the file has them."""

    id: str
    session: str
    slice: str
    production: dict[str, float]
    candidate: dict[str, float]
    texts: tuple[str, str, str] | None = None


def read_pairs(rows: Iterator[Row], metrics: Collection[str]) -> tuple[list[Recorded], list[str]]:
    """Returns the pairs with their values of these metrics, and warnings about what was left out.

    Raises UserError for a malformed row, too many pairs, or a file with nothing to compare.
    """
    first = next(rows)
    warnings: list[str] = []
    read = _by_side if first.text("arm") else _by_pair
    recorded = []
    for pair in read(chain([first], rows), metrics, warnings):
        recorded.append(pair)
        if len(recorded) > MAX_PAIRS:
            raise UserError(f"{first.path}: more than {MAX_PAIRS:,} pairs. Compare a random part of them.")
    if not any(pair.texts or pair.production.keys() & pair.candidate.keys() for pair in recorded):
        raise UserError(
            f"{first.path}: no metric has a value on both sides (columns: {', '.join(first.cells)[:200]}). "
            "Give columns such as production_correctness and candidate_correctness, or input, production "
            "and candidate. A dimension of your own needs --margin NAME=0.3."
        )
    return recorded, warnings


def as_rows(recorded: Sequence[Recorded]) -> tuple[list[PairRow], list[str]]:
    """Returns a row for each pair, and warnings about how they were read."""
    warnings = _drop_zero_costs(recorded)
    # Trials of one task are correlated, as the turns of a session are, so they count as one unit.
    tasks = [_task_key(pair) for pair in recorded]
    repeated = {task for task, count in Counter(tasks).items() if task and count > 1}
    if repeated:
        warnings.append(f"Rows that share an id count as one unit. Ids that repeat: {len(repeated):,}.")
    rows = []
    for task, pair in zip(tasks, recorded, strict=True):
        session = ""
        if task in repeated:
            session = task
        elif pair.session:
            # The quotes keep a user's session apart from those that the gate infers.
            session = repr(pair.session)
        rows.append(
            PairRow(
                "",
                _NO_TIME,
                pair.id,
                session=session,
                slices={"slice": pair.slice},
                production_metrics=pair.production,
                candidate_metrics=pair.candidate,
            )
        )
    return rows, warnings


def _drop_zero_costs(recorded: Sequence[Recorded]) -> list[str]:
    """Removes, in place, the costs of a side whose costs are all 0. Returns a warning for each such side."""
    warnings = []
    for side in SIDES:
        side_metrics = [getattr(pair, side) for pair in recorded]
        costs = [metrics["cost"] for metrics in side_metrics if "cost" in metrics]
        if costs and not any(costs):
            for metrics in side_metrics:
                metrics.pop("cost", None)
            warnings.append(f"Every {side} cost is 0, which is read as unknown, not as free.")
    return warnings


def _task_key(pair: Recorded) -> str:
    """Returns the key that trials of one task share, or "" if the pair has a session or no id."""
    if pair.session or not pair.id:
        return ""
    return repr((pair.slice, pair.id))


def _by_pair(rows: Iterable[Row], metrics: Collection[str], warnings: list[str]) -> Iterator[Recorded]:
    """Reads a file in which each row holds both sides of a pair."""
    columns: set[str] = set()
    for row in rows:
        columns.update(row.cells)
        production, candidate = (_values(row, metrics, f"{side}_") for side in SIDES)
        texts = None
        if row.cells.keys() >= {"input", *SIDES}:
            texts = row.text("input"), row.text("production"), row.text("candidate")
        yield Recorded(*_labels(row), production, candidate, texts)
    for side, metric in product(SIDES, metrics):
        columns -= {f"{side}_{name}" for name in _names(metric)}
    unread = sorted(name for name in columns if name.startswith(("production_", "candidate_")))
    if unread:
        warnings.append(f"Not read: {', '.join(unread)}. A dimension of your own needs --margin NAME=0.3.")


def _by_side(rows: Iterable[Row], metrics: Collection[str], warnings: list[str]) -> Iterator[Recorded]:
    """Reads a file in which each row holds one side, and pairs the rows by their labels and trial."""
    sides_by_pair: dict[tuple[str, ...], dict[str, dict[str, float]]] = {}
    for row in rows:
        side, labels = _ARMS.get(row.text("arm").lower()), _labels(row)
        if side is None:
            raise row.error("arm", f"{row.text('arm')[:40]!r} is not a side. Write production or candidate.")
        if not labels[0]:
            raise row.error("id", "it is empty, so the row cannot be paired. Give both sides the same id.")
        sides = sides_by_pair.setdefault((*labels, row.text("trial")), {})
        if side in sides:
            raise row.error("id", f"{labels[0][:40]!r} has a {side} row already. Add a trial column.")
        sides[side] = _values(row, metrics, "")
    unpaired = sum(len(sides) == 1 for sides in sides_by_pair.values())
    if unpaired:
        warnings.append(f"Rows that have no partner on the other side count as missing values: {unpaired:,}.")
    for (id, session, label, _), sides in sides_by_pair.items():
        yield Recorded(id, session, label, sides.get("production", {}), sides.get("candidate", {}))


def _names(name: str) -> tuple[str, ...]:
    return name, *_ALIASES.get(name, ())


def _labels(row: Row) -> tuple[str, str, str]:
    """Returns a row's id, session and slice."""
    slice_label = unicodedata.normalize("NFKC", _first_text(row, "slice")).lower().removesuffix(".")
    return _first_text(row, "id"), _first_text(row, "session"), slice_label


def _first_text(row: Row, name: str) -> str:
    """Returns the first cell that is not empty among the column and its aliases."""
    return next(filter(None, map(row.text, _names(name))), "")


def _values(row: Row, metrics: Collection[str], prefix: str) -> dict[str, float]:
    """Reads the metrics that a row gives in the columns that begin with `prefix`."""
    values = {}
    for metric in metrics:
        for name in _names(metric):
            column = prefix + name
            if column in row.cells:
                scale = scale_of(metric)
                value = row.number(
                    column, scale.low, min(scale.high, LARGEST_AMOUNT), is_count=metric == "tokens"
                )
                if metric == "error" and value not in (None, 0, 1):
                    raise row.error(column, f"{value} is not a flag. Write 1 for an error, else 0.")
                if value is not None:
                    values[metric] = value
                break
    return values
