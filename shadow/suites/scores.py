"""Computes pass rates from trials that were recorded elsewhere, as rows of `task_id` and `reward`."""

from collections import defaultdict
from pathlib import Path

from shadow.core.errors import UserError
from shadow.core.file_rows import read_rows
from stats import PassRates, pass_rates

# A reward that was added up from parts may fall just short of its whole.
_SLACK = 1e-6


def score_file(path: Path, threshold: float, alpha: float) -> PassRates:
    """Computes the pass rates of a file's trials. Raises UserError for a bad row, or if none has a reward.

    A trial passes with a reward of `threshold` or more. One with no reward is unknown.
    """
    tasks: dict[str, list[bool | None]] = defaultdict(list)
    first_lines: dict[tuple[str, str], int] = {}
    for row in read_rows(path):
        if "shadow_suite_run" in row.cells:
            continue
        task = row.text("task_id")
        if not task:
            raise row.error("task_id", f"it is missing. The row has {', '.join(list(row.cells)[:10])}.")
        trial = row.text("trial")
        first = first_lines.setdefault((task, trial), row.line) if trial else row.line
        if first != row.line:
            raise row.error("trial", f"row {first} is this trial of this task too. Score one run at a time.")
        reward = row.number("reward", 0, 1)
        tasks[task].append(None if reward is None else reward >= threshold - _SLACK)
    rates = pass_rates(tasks.values(), alpha)
    if not rates.pass_at_k:
        raise UserError(f"{path}: no row has a reward. Add a column of that name, with 1 for a pass.")
    return rates
