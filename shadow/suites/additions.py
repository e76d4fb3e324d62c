"""Adds drafted tasks to a suite's file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shadow.suites import files
from shadow.suites.drafts import Drafts
from shadow.suites.duplicates import question
from shadow.suites.suite import SuiteTask


@dataclass(frozen=True, slots=True)
class Added:
    """What came of adding drafts to a suite: the ids of the new tasks, and what was left out."""

    added: Sequence[str]
    # The added tasks that got an assertion, because no check in code could be found for them.
    need_a_judge: Sequence[str]
    duplicates: int
    gone: Sequence[str]


def add_drafts(path: Path, held: Sequence[SuiteTask], drafts: Drafts) -> Added:
    """Appends the drafts whose question is not among the `held` tasks, retired ones included."""
    known: set[str] = set()
    for task in held:
        known |= _identities(task)
    new = [task for task in drafts.tasks if known.isdisjoint(_identities(task))]
    if new:
        files.append(path, new)
    judged = [task.id for task in new if task.graders[0].type == "assertion"]
    return Added([task.id for task in new], judged, len(drafts.tasks) - len(new), drafts.gone)


def _identities(task: SuiteTask) -> set[str]:
    """Returns the task's id, question and source sample. Tasks that share any of them are duplicates."""
    return {task.id, question(task), task.origin.sample if task.origin else task.id}
