"""Finds tasks that ask the same thing, or nearly."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from shadow.suites.suite import SuiteTask

# The cosine similarity from which two tasks are near duplicates.
NEAR = 0.9
# Similarities are computed for this many tasks at a time, to bound memory.
_BLOCK = 500
_PLACEHOLDER = re.compile(r"\[([\w.-]+):[0-9a-f]{8}\]")


def without_hashes(text: str) -> str:
    """Drops the hash from redaction's placeholders, since one value gets another hash in every sample."""
    return _PLACEHOLDER.sub(r"[\1]", text)


def question(task: SuiteTask) -> str:
    """Returns a key that is equal for inputs that differ only in case, spacing or redacted values."""
    said = []
    for turn in task.input:
        calls = [(call.name, call.arguments) for call in turn.tool_calls]
        said.append((turn.role, turn.text.split(), calls))
    return without_hashes(repr(said)).casefold()


def near_duplicates(tasks: Sequence[SuiteTask]) -> Iterator[tuple[SuiteTask, SuiteTask]]:
    """Yields each task with the first earlier one whose user says nearly the same, numbers aside."""
    if not tasks:
        return
    vectors = _trigram_vectors([_wording(task) for task in tasks])
    for start in range(0, len(tasks), _BLOCK):
        near = (vectors[start : start + _BLOCK] @ vectors[: start + _BLOCK].T).toarray() >= NEAR
        for index, row in enumerate(near, start):
            if row[:index].any():
                yield tasks[index], tasks[int(row.argmax())]


def _trigram_vectors(texts: Sequence[str]) -> Any:
    """Counts the three-letter pieces of each text's words, as rows of unit length in a sparse matrix."""
    from scipy.sparse import csr_array

    trigrams: dict[str, int] = {}
    rows, columns, weights = [], [], []
    for row, text in enumerate(texts):
        counts: Counter[str] = Counter()
        for word in text.lower().split():
            counts.update(f" {word} "[start : start + 3] for start in range(len(word)))
        length = math.hypot(*counts.values())
        for trigram, count in counts.items():
            rows.append(row)
            columns.append(trigrams.setdefault(trigram, len(trigrams)))
            weights.append(count / length)
    return csr_array((weights, (rows, columns)), shape=(len(texts), len(trigrams) + 1))


def _wording(task: SuiteTask) -> str:
    said = [turn.text for turn in task.input if turn.role == "user"]
    said += [task.user.goal if task.user else "", *task.files.values(), *task.copy_in]
    return re.sub(r"\d+", "0", without_hashes(" ".join(said)))
