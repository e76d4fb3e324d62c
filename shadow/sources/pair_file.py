"""Reads pairs that were recorded in a file: a row for each pair, or with an `arm` column for each side."""

import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product

import numpy as np

from shadow.core import file_columns
from shadow.core.errors import UserError
from shadow.core.file_rows import Row
from shadow.sources.recorded_pairs import Columns, RecordedPairs
from stats import scale_of

MAX_PAIRS = 1_000_000
SIDES = ("production", "candidate")
LARGEST_AMOUNT = 1e12
ROWS_PER_BLOCK = 500
_ARMS = {"production": 0, "baseline": 0, "candidate": 1}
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
class _Block:
    """Consecutive rows, which are read a column at a time."""

    rows: list[Row]
    # Every column that any of the rows has.
    columns: set[str]

    @classmethod
    def of(cls, rows: list[Row]) -> "_Block":
        return cls(rows, set().union(*{tuple(row.cells) for row in rows}))


def read_pairs(blocks: Iterator[list[Row]], metrics: Collection[str]) -> tuple[RecordedPairs, list[str]]:
    """Returns the pairs with their values of these metrics, and warnings about what was left out.

    Raises UserError for a malformed row, too many pairs, or a file with nothing to compare.
    """
    first_block = next(blocks)
    first = first_block[0]
    read = _by_side if first.text("arm") else _by_pair
    recorded, warnings = read(map(_Block.of, chain([first_block], blocks)), metrics)
    if not (recorded.texts or recorded.shared_metrics()):
        raise UserError(
            f"{first.path}: no metric has a value on both sides (columns: {', '.join(first.cells)[:200]}). "
            "Give columns such as production_correctness and candidate_correctness, or input, production "
            "and candidate. A dimension of your own needs --margin NAME=0.3."
        )
    return recorded, warnings


def _check_count(pairs: int, block: _Block) -> None:
    if pairs > MAX_PAIRS:
        raise UserError(
            f"{block.rows[0].path}: more than {MAX_PAIRS:,} pairs. Compare a random part of them."
        )


def _by_pair(blocks: Iterable[_Block], metrics: Collection[str]) -> tuple[RecordedPairs, list[str]]:
    """Reads a file in which each row holds both sides of a pair."""
    pairs, values, columns = RecordedPairs([], [], [], {}, {}), [], set()
    for block in blocks:
        columns |= block.columns
        values.append((len(block.rows), _values(block, metrics, [f"{side}_" for side in SIDES])))
        if block.columns >= {"input", *SIDES}:
            for position, row in enumerate(block.rows, len(pairs)):
                if row.cells.keys() >= {"input", *SIDES}:
                    pairs.texts[position] = row.text("input"), row.text("production"), row.text("candidate")
        for labels, added in zip((pairs.ids, pairs.sessions, pairs.slices), _labels(block), strict=True):
            labels += added
        _check_count(len(pairs), block)
    pairs.production.update(_joined([(count, sides[0]) for count, sides in values]))
    pairs.candidate.update(_joined([(count, sides[1]) for count, sides in values]))

    for side, metric in product(SIDES, metrics):
        columns -= {f"{side}_{name}" for name in _names(metric)}
    unread = sorted(name for name in columns if name.startswith(("production_", "candidate_")))
    if unread:
        return pairs, [f"Not read: {', '.join(unread)}. A dimension of your own needs --margin NAME=0.3."]
    return pairs, []


def _by_side(blocks: Iterable[_Block], metrics: Collection[str]) -> tuple[RecordedPairs, list[str]]:
    """Reads a file in which each row holds one side, and pairs the rows by their labels and trial."""
    positions: dict[tuple[str, ...], int] = {}
    # For each side, the row that each pair has there, or -1.
    rows_of_side: tuple[list[int], list[int]] = ([], [])
    values, count = [], 0
    for block in blocks:
        keys = zip(*_labels(block), _first_texts(block, "trial"), strict=True)
        for row, arm, key in zip(block.rows, _first_texts(block, "arm"), keys, strict=True):
            side = _ARMS.get(arm.lower())
            if side is None:
                raise row.error("arm", f"{arm[:40]!r} is not a side. Write production or candidate.")
            if not key[0]:
                raise row.error(
                    "id", "it is empty, so the row cannot be paired. Give both sides the same id."
                )
            position = positions.setdefault(key, len(positions))
            if position == len(rows_of_side[side]):
                for rows in rows_of_side:
                    rows.append(-1)
            elif rows_of_side[side][position] >= 0:
                raise row.error("id", f"{key[0][:40]!r} has a {SIDES[side]} row already. Add a trial column.")
            rows_of_side[side][position] = count
            count += 1
        values.append((len(block.rows), _values(block, metrics, [""])[0]))
        _check_count(len(positions), block)

    # Row -1 is this last one, which has no values.
    columns = _joined([*values, (1, {})])
    production, candidate = (
        _without_empty({name: column[rows] for name, column in columns.items()})
        for rows in map(np.array, rows_of_side)
    )
    ids, sessions, slices = ([key[part] for key in positions] for part in range(3))
    pairs = RecordedPairs(ids, sessions, slices, production, candidate)
    if unpaired := 2 * len(pairs) - count:
        return pairs, [f"Rows that have no partner on the other side count as missing values: {unpaired:,}."]
    return pairs, []


def _joined(blocks: Sequence[tuple[int, Columns]]) -> Columns:
    """Joins the columns of blocks, each of which comes with its number of rows."""
    joined = {}
    for name in {name for _, columns in blocks for name in columns}:
        parts = [columns[name] if name in columns else np.full(count, np.nan) for count, columns in blocks]
        joined[name] = np.concatenate(parts)
    return _without_empty(joined)


def _without_empty(columns: Columns) -> Columns:
    return {name: column for name, column in columns.items() if not np.isnan(column).all()}


def _names(name: str) -> tuple[str, ...]:
    return name, *_ALIASES.get(name, ())


def _labels(block: _Block) -> tuple[list[str], list[str], list[str]]:
    """Returns the rows' ids, sessions and slices."""
    written = _first_texts(block, "slice")
    slices = {text: unicodedata.normalize("NFKC", text).lower().removesuffix(".") for text in set(written)}
    return _first_texts(block, "id"), _first_texts(block, "session"), [slices[text] for text in written]


def _first_texts(block: _Block, name: str) -> list[str]:
    """Returns each row's first cell that is not empty among the column and its aliases."""
    texts = [""] * len(block.rows)
    for column in _names(name):
        if column in block.columns:
            cells = file_columns.texts(block.rows, column)
            texts = [text or cell for text, cell in zip(texts, cells, strict=True)]
    return texts


def _values(block: _Block, metrics: Collection[str], prefixes: Sequence[str]) -> list[Columns]:
    """Reads the metrics that the rows give, in the columns that begin with each of the prefixes."""
    sides: list[Columns] = [{} for _ in prefixes]
    # The metrics to read cell by cell, each with its side and the columns that may hold it.
    doubtful: list[tuple[Columns, str, list[str]]] = []
    for (side, prefix), metric in product(zip(sides, prefixes, strict=True), metrics):
        columns = [prefix + name for name in _names(metric) if prefix + name in block.columns]
        if not columns:
            continue
        values = None
        if len(columns) == 1 or all(columns[0] in row.cells for row in block.rows):
            values = file_columns.plain_numbers(
                block.rows, columns[0], *_bounds(metric), is_count=metric == "tokens"
            )
        if values is None or (metric == "error" and not np.isin(np.nan_to_num(values), (0, 1)).all()):
            doubtful.append((side, metric, columns))
        side[metric] = np.full(len(block.rows), np.nan) if values is None else values
    # Going row by row, the first error in the file is the one to be reported.
    for position, row in enumerate(block.rows):
        for side, metric, columns in doubtful:
            side[metric][position] = _value(row, metric, columns)
    return sides


def _value(row: Row, metric: str, columns: Sequence[str]) -> float:
    """Reads a metric from the first of the columns that the row has. A missing value is NaN."""
    column = next((column for column in columns if column in row.cells), columns[0])
    value = row.number(column, *_bounds(metric), is_count=metric == "tokens")
    if metric == "error" and value not in (None, 0, 1):
        raise row.error(column, f"{value} is not a flag. Write 1 for an error, else 0.")
    return np.nan if value is None else value


def _bounds(metric: str) -> tuple[float, float]:
    scale = scale_of(metric)
    return scale.low, min(scale.high, LARGEST_AMOUNT)
