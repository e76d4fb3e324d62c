"""Reads a whole column of a file's rows at once, where that gives just what reading each cell would."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadow.core.file_rows import FLAGS, MAYBE_THOUSANDS, MISSING, Notation, Row

_ANY_MAYBE_THOUSANDS = re.compile(rf"(?<![\d.]){MAYBE_THOUSANDS.pattern}(?!\d)")
# Searching for the point first is many times faster.
_THREE_DECIMALS = re.compile(r"\.\d{3}(?!\d)")
_SMALLEST_THOUSAND = 1000


def texts(rows: Sequence[Row], column: str) -> list[str]:
    """Returns `Row.text` of each row."""
    cells: list[Any] = [row.cells.get(column, "") for row in rows]
    if set(map(type, cells)) == {str} and "".join(cells).isascii():
        return list(map(str.strip, cells))
    return [row.text(column) for row in rows]


def plain_numbers(
    rows: Sequence[Row], column: str, low: float, high: float, *, is_count: bool
) -> NDArray[np.float64] | None:
    """Returns `Row.number` of each row, with NaN where it is missing.

    Returns None if some cell may be an error, or may tell something new about the file's decimal marks. Each
    cell must then be read by itself.
    """
    cells: list[Any] = [row.cells.get(column) for row in rows]
    kinds = set(map(type, cells)) - {type(None)}
    try:
        if kinds <= {int, float} or (high == 1 and kinds <= {int, float, bool}):
            values = np.array(cells, dtype=float)
        elif kinds == {str}:
            values = _parsed(cells, rows[0].notation, high, is_count)
        else:
            return None
    except (ValueError, OverflowError):
        return None
    return None if (np.isinf(values) | (values < low) | (values > high)).any() else values


def _parsed(cells: list[Any], notation: Notation, high: float, is_count: bool) -> NDArray[np.float64]:
    """Raises ValueError unless every cell is missing, a flag, or a number in the file's known notation."""
    written = " ".join(filter(None, cells))
    if notation.separator == ";" and not notation.has_decimal_point and "." in written:
        raise ValueError
    is_watched = high >= _SMALLEST_THOUSAND and (is_count or not notation.ambiguity)
    if is_watched and _THREE_DECIMALS.search(written) and _ANY_MAYBE_THOUSANDS.search(written):
        raise ValueError
    # Python reads "-nan" as a number, which a file's reader does not.
    if "n" not in written and "N" not in written:
        try:
            return np.fromiter(map(float, cells), float, len(cells))
        except (ValueError, TypeError):
            pass
    by_cell = {cell: _word_or_number(cell or "", high) for cell in set(cells)}
    return np.fromiter(map(by_cell.__getitem__, cells), float, len(cells))


def _word_or_number(cell: str, high: float) -> float:
    word = cell.strip().lower()
    if word in MISSING:
        return np.nan
    if "nan" in word:
        raise ValueError
    return float(FLAGS.get(word, word) if high == 1 else word)
