"""What the suite commands ask of the server: tasks from live traffic, past runs, and what is common."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from shadow.config import Config
from shadow.runtime.client import connect
from shadow.suites import files
from shadow.suites.audit import Common, Past
from shadow.suites.drafts import Drafts
from shadow.suites.duplicates import question
from shadow.suites.suite import SuiteTask
from shadow.suites.summary import Summary


@dataclass(frozen=True, slots=True)
class Added:
    added: Sequence[str]
    # Those of them that no check in code could be found for, and that got an assertion.
    need_a_judge: Sequence[str]
    duplicates: int
    gone: Sequence[str]


async def add(config: Config, path: Path, candidate: str | None, worst: int, **sources: object) -> Added:
    """A question that the suite holds is not added again, even if its task was retired."""
    held = files.load(path).tasks if path.exists() else ()
    async with connect(config) as api:
        if worst and not candidate:
            candidate = unquote((await api.candidate(None)).rpartition("/")[2])
        drafts = await api.post(Drafts, "/suite-tasks", candidate=candidate, worst=worst, **sources)
    known = {mark for task in held for mark in _marks(task)}
    new = [task for task in drafts.tasks if known.isdisjoint(_marks(task))]
    if new:
        files.append(path, new)
    judged = [task.id for task in new if task.graders[0].type == "assertion"]
    return Added([task.id for task in new], judged, len(drafts.tasks) - len(new), drafts.gone)


async def history(config: Config, suite: str) -> tuple[list[Past], list[Common]]:
    async with connect(config) as api:
        summaries = await api.get(list[Summary], "/suite-runs", suite=suite)
        return [(each.run, each.results) for each in summaries], await api.get(
            list[Common], "/suite-coverage"
        )


def _marks(task: SuiteTask) -> set[str]:
    return {task.id, question(task), task.origin.sample if task.origin else task.id}
