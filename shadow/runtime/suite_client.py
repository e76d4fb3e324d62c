"""Calls the server for the suite commands: to store a run, draft tasks and read past runs."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from shadow.config import Config
from shadow.runtime.client import connect
from shadow.runtime.uploads import batches
from shadow.storage.samples import Common
from shadow.suites.audit import Past
from shadow.suites.drafts import Drafts
from shadow.suites.runs import Run
from shadow.suites.stored import StoredTrial
from shadow.suites.summary import Summary, shared_tasks


async def upload(config: Config, run: Run, baseline: Run | None, summary: Summary) -> None:
    """Store a run on the server. Raises UserError.

    The summary is sent last, so a run is listed only once all its trials are stored.
    """
    started_at, path = run.header.started_at.isoformat(), f"/suite-runs/{run.header.id}"
    async with connect(config) as api:
        for batch in batches(_trials(run, baseline), "the run's file has the rest"):
            await api.post(dict[str, Any], f"{path}/trials", started_at=started_at, trials=batch)
        finished = to_jsonable_python({"summary": summary, "gate": config.gate})
        await api.post(dict[str, Any], "/suite-runs", **finished)


async def draft_tasks(
    config: Config,
    pairs: Sequence[str],
    incident: str | None,
    thumbs_down: int,
    worst: int,
    candidate: str | None,
) -> Drafts:
    """Have the server draft tasks from pairs, an incident, thumbs down or the worst regressions."""
    async with connect(config) as api:
        if worst:
            candidate = await api.candidate_name(candidate)
        sources = {"pairs": pairs, "incident": incident, "thumbs_down": thumbs_down, "worst": worst}
        return await api.post(Drafts, "/suite-tasks", candidate=candidate, **sources)


async def read_history(config: Config, suite: str) -> tuple[list[Past], list[Common]]:
    """Return the suite's stored runs, and what is common in production."""
    async with connect(config) as api:
        summaries = await api.get(list[Summary], "/suite-runs", suite=suite)
        common = await api.get(list[Common], "/suite-coverage")
    return [(summary.run, summary.results) for summary in summaries], common


def _trials(run: Run, baseline: Run | None) -> Iterator[StoredTrial]:
    """Yield each trial as it is stored, with a baseline trial of the same task if there is one."""
    shared = shared_tasks(run, baseline) if baseline else {}
    for trial in run.trials:
        planned, baseline_trials = run.header.tasks[trial.task_id], shared.get(trial.task_id)
        yield StoredTrial(
            run.header.sample(trial.task_id, trial.trial),
            {"task": trial.task_id, "kind": planned.kind, "purpose": planned.purpose},
            trial.transcript,
            baseline_trials[trial.trial % len(baseline_trials)].transcript if baseline_trials else None,
        )
