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
    added: Sequence[str]
    # Those of them that no check in code could be found for, and that got an assertion.
    need_a_judge: Sequence[str]
    duplicates: int
    gone: Sequence[str]


def _marks(task: SuiteTask) -> set[str]:
    return {task.id, question(task), task.origin.sample if task.origin else task.id}


def add_drafts(path: Path, held: Sequence[SuiteTask], drafts: Drafts) -> Added:
    """Appends the drafts whose question is not among the `held` tasks, retired ones included."""
    known = {mark for task in held for mark in _marks(task)}
    new = [task for task in drafts.tasks if known.isdisjoint(_marks(task))]
    if new:
        files.append(path, new)
    judged = [task.id for task in new if task.graders[0].type == "assertion"]
    return Added([task.id for task in new], judged, len(drafts.tasks) - len(new), drafts.gone)
