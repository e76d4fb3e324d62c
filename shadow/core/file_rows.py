"""Reads the rows of a user's CSV, TSV, JSON Lines or JSON file."""

import csv
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice, takewhile
from pathlib import Path

from pydantic import JsonValue

from shadow.core.errors import UserError

MAX_CELL = 16 * 2**20
# An array is parsed whole. JSON Lines and CSV are streamed, and have no such limit.
MAX_ARRAY = 512 * 2**20
_HEAD_LINES = 30
_NO_SEPARATOR = "Save the file with no thousands separator, and with one kind of decimal mark."
MISSING = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
FLAGS = {"true": "1", "yes": "1", "pass": "1", "false": "0", "no": "0", "fail": "0"}
# 4,5 and 0,125 can only be fractions. 1,250 may not be one.
_DECIMAL_COMMA = re.compile(r"(?![1-9]\d{0,2},\d{3}$)\d+,\d+(e-?\d+)?")
# 2.850 is a fraction, or where commas are decimal it is a number of thousands.
MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_JSON_ARRAY = re.compile(r"\s*\[\s*[{\]]")


@dataclass(slots=True)
class Notation:
    """A record of the decimal marks that one file's numbers have used so far."""

    separator: str = ""
    has_decimal_comma: bool = False
    has_decimal_point: bool = False
    # The error to raise for the first number that could be read in two ways.
    ambiguity: UserError | None = None

    def check(self) -> None:
        """Raises the error for an ambiguous number if the file suggests that points separate thousands."""
        is_european = self.has_decimal_comma or (self.separator == ";" and not self.has_decimal_point)
        if self.ambiguity and is_european:
            raise self.ambiguity


# A frozen dataclass takes three times as long to make, and a file may have millions of rows.
@dataclass(slots=True)
class Row:
    """One row of a file, with its cells under column names in snake_case.

    `line` is the row's number in a spreadsheet, or its line in JSON Lines.
    """

    path: Path
    line: int
    cells: Mapping[str, JsonValue]
    notation: Notation = field(default_factory=Notation, compare=False)

    def error(self, column: str, problem: str) -> UserError:
        """Builds an error that names the file, row and column, for the caller to raise."""
        return UserError(f"{self.path}: row {self.line}, column {column}: {problem}")

    def text(self, column: str) -> str:
        """Returns the cell as trimmed text, or "" if it is empty or absent."""
        value = self.cells.get(column)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if not isinstance(value, str):
            value = "" if value is None else json.dumps(value, ensure_ascii=False)
        return unicodedata.normalize("NFC", value.encode(errors="replace").decode()).strip()

    def number(
        self, column: str, low: float = -math.inf, high: float = math.inf, *, is_count: bool = False
    ) -> float | None:
        """Reads a finite number from `low` to `high`, or returns None if it is missing.

        Where `high` is 1, words such as true and false are read as 1 and 0. Raises UserError for any other
        text, and for a count written like 2.850, which may mean thousands.
        """
        written = self.text(column)
        text = written.lower()
        if text in MISSING:
            return None
        if _DECIMAL_COMMA.fullmatch(text):
            self.notation.has_decimal_comma = True
            text = text.replace(",", ".")
        elif MAYBE_THOUSANDS.fullmatch(text) and int(text.replace(".", "")) <= high:
            ambiguity = self.error(column, f"{text} may mean {text.replace('.', '')}. {_NO_SEPARATOR}")
            if is_count and isinstance(self.cells[column], str):
                raise ambiguity
            self.notation.ambiguity = self.notation.ambiguity or ambiguity
        elif "." in text:
            self.notation.has_decimal_point = True
        try:
            value = float(FLAGS.get(text, text) if high == 1 else text)
        except ValueError:
            fix = "Write it like 1234.5, with no unit or thousands separator, or leave it empty."
            raise self.error(column, f"{written[:40]!r} is not a plain number. {fix}") from None
        if not (math.isfinite(value) and low <= value <= high):
            raise self.error(
                column, f"{written[:40]} is out of range. Give a number from {low:g} to {high:g}."
            )
        return value


def read_rows(path: Path) -> Iterator[Row]:
    """Streams the rows that are not empty. Raises UserError if the file is unreadable or has no rows."""
    for (row,) in read_blocks(path, 1):
        yield row


def read_blocks(path: Path, size: int) -> Iterator[list[Row]]:
    """Streams those rows, `size` at a time. Read a block's numbers before asking for the next block."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            head = list(islice(file, _HEAD_LINES))
            beginning, lines = "".join(head), chain(head, file)
            if _JSON_ARRAY.match(beginning):
                rows = _array_rows(path, beginning + file.read(MAX_ARRAY))
            elif path.suffix.lower() in (".jsonl", ".ndjson", ".json") or beginning.lstrip()[:1] == "{":
                rows = _json_rows(path, lines)
            else:
                rows = _csv_rows(path, lines, head)
            notation = None
            while block := list(islice(rows, size)):
                notation = block[0].notation
                yield block
            if notation is None:
                raise UserError(f"{path}: there are no rows of data. Check the export.")
            notation.check()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: this is not UTF-8 text. Save it as CSV UTF-8 or JSON Lines.") from None
    except csv.Error as error:
        raise UserError(f"{path}: {error}. Look for a quote that is never closed.") from None


@lru_cache(maxsize=1024)
def column_name(written: str) -> str:
    """Converts a heading to snake_case: "Production Cost" and "productionCost" give production_cost."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", written))
    return re.sub(r"[\W_]+", "_", words).strip("_").lower()


def _json_rows(path: Path, lines: Iterable[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        fix = "JSON Lines has one object on each line, with no comment or code fence around them."
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{path}: row {number} is not JSON ({getattr(error, 'msg', error)}). {fix}"
            ) from None
        if not isinstance(record, dict):
            raise UserError(f"{path}: row {number} is not an object. {fix}")
        yield Row(path, number, _with_column_names(record))


def _array_rows(path: Path, text: str) -> Iterator[Row]:
    if len(text) > MAX_ARRAY:
        raise UserError(f"{path}: a JSON array may have {MAX_ARRAY >> 20} MiB. Save it as JSON Lines.")
    try:
        records = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: it begins as a JSON array, but is not one ({error}).") from None
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise UserError(f"{path}: item {number} of the array is not an object.")
        yield Row(path, number, _with_column_names(record))


def _with_column_names(record: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    return dict(zip(_column_names(tuple(record)), record.values(), strict=True))


@lru_cache(maxsize=64)
def _column_names(keys: tuple[str, ...]) -> list[str]:
    return [column_name(key) for key in keys]


def _csv_rows(path: Path, lines: Iterable[str], head: list[str]) -> Iterator[Row]:
    csv.field_size_limit(MAX_CELL)
    separator, header_row = _layout(head)
    records = enumerate(_records(lines, separator), 1)
    header: list[str] = []
    for _, cells in islice(records, header_row, header_row + 1):
        header += map(column_name, cells)
    repeated = [name for name, count in Counter(header).items() if name and count > 1]
    if repeated:
        raise UserError(f"{path}: two columns of row {header_row + 1} are named {repeated[0]}. Rename one.")
    notation, width = Notation(separator), len(header)
    for number, cells in records:
        filled = filter(None, map(str.strip, cells))
        first = next(filled, "").lower()
        if not first or (first == "```" and not any(filled)):
            continue
        if first in ("total", "totals", "grand total"):
            raise UserError(f"{path}: row {number} is a row of totals. Remove it.")
        if len(cells) > width and "".join(cells[width:]).strip():
            raise UserError(
                f"{path}: row {number} has more cells than the header. Quote text that has {separator!r}."
            )
        if len(cells) < width and cells[-1].count("\n") > 1:
            raise UserError(f"{path}: row {number} runs into the rows below it. Close its quote.")
        named_cells = dict(zip(header, cells, strict=False))
        named_cells.pop("", None)
        yield Row(path, number, named_cells, notation)


def _records(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _layout(head: list[str]) -> tuple[str, int]:
    """Guesses a file's separator and the index of its header row.

    The separator is the one that gives the most rows of one width. The header is the first row that has the
    most names.
    """
    # Past a quote that stays open, lines are prose and say nothing of the layout.
    head = head[:1] + list(takewhile(lambda line: line.count('"') % 2 == 0, head[1:]))

    def regularity(separator: str) -> tuple[int, int]:
        widths = Counter(len(cells) for cells in _records(head, separator) if len(cells) > 1)
        return max(((rows, width) for width, rows in widths.items()), default=(0, 1))

    separator = max("\t;,", key=regularity)
    width = regularity(separator)[1]
    name_counts = [_names_among(cells[:width], width) for cells in _records(head, separator)]
    if not name_counts:
        return separator, 0
    return separator, name_counts.index(max(name_counts))


def _names_among(cells: list[str], width: int) -> int:
    """Counts the cells that could head a column. Among names, a blank or a hash sign can too."""
    names = sum(cell.lstrip("_")[:1].isalpha() for cell in cells)
    unnamed = sum(cell.strip() in ("", "#") for cell in cells)
    return names + unnamed if 2 * names > width else names
