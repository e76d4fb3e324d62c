"""Reading a column at once gives what reading its cells one by one does."""

import random
from contextlib import suppress
from pathlib import Path

import numpy as np

from shadow.core import file_columns
from shadow.core.errors import UserError
from shadow.core.file_rows import Notation, Row

WRITTEN = [
    "1",
    " 0 ",
    "0.5",
    "4.5",
    "12.25",
    "2.850",
    "0.125",
    "1,5",
    "1,250",
    "-1",
    "1e3",
    "1e999",
    "1_0",
    "٣",
]
WORDS = ["", " ", "-", "N/A", "NaN", "-nan", "inf", "true", "Fail", "no", "$4", "é", "e\u0301", None]
TYPED = [0, 1, 3, 0.5, 2.851, -2, 10**400, float("nan"), float("inf"), True, None, [1], "1"]


def outcome(read, cells, separator):
    """What a reader gives, and then whether the file is refused if a later number has a decimal comma."""
    notation = Notation(separator)
    values = read([Row(Path("f"), line, {"x": cell}, notation) for line, cell in enumerate(cells)])
    refusals = []
    for has_comma in (notation.has_decimal_comma, True):
        notation.has_decimal_comma = has_comma
        refusals.append(True)
        with suppress(UserError):
            notation.check()
            refusals[-1] = False
    return values, refusals, notation.has_decimal_point and separator == ";"


def test_a_column_is_read_at_once_only_where_that_changes_nothing():
    chance, read_at_once = random.Random(0), 0
    for _ in range(4000):
        cells = chance.choices(chance.choice([WRITTEN, WRITTEN + WORDS, TYPED]), k=2)
        bounds, separator = chance.choice([(0, 1), (1, 5), (0, 1e12)]), chance.choice(",;")
        options = {"is_count": chance.random() < 0.3}
        if not isinstance(cells[0], str) or not isinstance(cells[1], str):
            # Such cells come from JSON, whose rows share no notation.
            separator = ""

        def at_once(rows):
            assert file_columns.texts(rows, "x") == [row.text("x") for row in rows]
            return file_columns.plain_numbers(rows, "x", *bounds, **options)  # noqa: B023

        def one_by_one(rows):
            return np.array([row.number("x", *bounds, **options) for row in rows], float)  # noqa: B023

        values, *notation = outcome(at_once, cells, separator)
        if values is not None:
            read_at_once += 1
            expected, *expected_notation = outcome(one_by_one, cells, separator)
            np.testing.assert_array_equal(values, expected)
            assert notation == expected_notation or not separator, cells
    assert read_at_once > 500
