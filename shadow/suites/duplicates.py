"""When two tasks ask the same thing."""

import re
from collections.abc import Iterator, Sequence

from shadow.suites.suite import SuiteTask

NEAR = 0.9
_BLOCK = 500
_PLACEHOLDER = re.compile(r"\[([\w.-]+):[0-9a-f]{8}\]")


def without_hashes(text: str) -> str:
    """Redaction gives one value another placeholder in every sample."""
    return _PLACEHOLDER.sub(r"[\1]", text)


def question(task: SuiteTask) -> str:
    """Equal for tasks whose inputs differ only in case, spacing or redacted values."""
    turns = ((t.role, t.text, [(call.name, call.arguments) for call in t.tool_calls]) for t in task.input)
    said = [(role, text.split(), calls) for role, text, calls in turns]
    return without_hashes(repr(said)).casefold()


def near_duplicates(tasks: Sequence[SuiteTask]) -> Iterator[tuple[SuiteTask, SuiteTask]]:
    """Each task with the first earlier one whose user says nearly the same, numbers aside."""
    from sklearn.feature_extraction.text import HashingVectorizer

    if not tasks:
        return
    vectors = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 3), alternate_sign=False).transform(
        map(_wording, tasks)
    )
    for start in range(0, len(tasks), _BLOCK):
        near = (vectors[start : start + _BLOCK] @ vectors[: start + _BLOCK].T).toarray() >= NEAR
        for index, row in enumerate(near, start):
            if row[:index].any():
                yield tasks[index], tasks[int(row.argmax())]


def _wording(task: SuiteTask) -> str:
    said = [turn.text for turn in task.input if turn.role == "user"]
    said += [task.user.goal if task.user else "", *task.files.values(), *task.copy_in]
    return re.sub(r"\d+", "0", without_hashes(" ".join(said)))
