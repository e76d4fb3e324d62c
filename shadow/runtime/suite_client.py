"""What the suite commands ask of the server: to store a run, tasks from live traffic, and past runs."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from shadow.config import Config
from shadow.runtime.client import connect
from shadow.storage.samples import Common
from shadow.suites.audit import Past
from shadow.suites.drafts import Drafts
from shadow.suites.runs import Run
from shadow.suites.stored import StoredTrial
from shadow.suites.summary import Summary, shared_tasks

# The server takes 4 MiB in a request.
_BATCH_BYTES = 3 * 2**20


async def upload(config: Config, run: Run, baseline: Run | None, summary: Summary) -> None:
    """The summary goes last, so a run is listed only once it is whole. Raises UserError."""
    at, path = run.header.started_at.isoformat(), f"/suite-runs/{run.header.id}"
    async with connect(config) as api:
        for batch in _batches(_trials(run, baseline)):
            await api.post(dict[str, Any], f"{path}/trials", started_at=at, trials=batch)
        whole = to_jsonable_python({"summary": summary, "gate": config.gate})
        await api.post(dict[str, Any], "/suite-runs", **whole)


async def draft_tasks(
    config: Config,
    pairs: Sequence[str],
    incident: str | None,
    thumbs_down: int,
    worst: int,
    candidate: str | None,
) -> Drafts:
    async with connect(config) as api:
        if worst:
            candidate = await api.candidate_name(candidate)
        sources = {"pairs": pairs, "incident": incident, "thumbs_down": thumbs_down, "worst": worst}
        return await api.post(Drafts, "/suite-tasks", candidate=candidate, **sources)


async def read_history(config: Config, suite: str) -> tuple[list[Past], list[Common]]:
    """Returns the suite's stored runs, and what is common in production."""
    async with connect(config) as api:
        summaries = await api.get(list[Summary], "/suite-runs", suite=suite)
        common = await api.get(list[Common], "/suite-coverage")
    return [(summary.run, summary.results) for summary in summaries], common


def _trials(run: Run, baseline: Run | None) -> Iterator[StoredTrial]:
    shared = shared_tasks(run, baseline) if baseline else {}
    for each in run.trials:
        planned, earlier = run.header.tasks[each.task_id], shared.get(each.task_id)
        yield StoredTrial(
            run.header.sample(each.task_id, each.trial),
            {"task": each.task_id, "kind": planned.kind, "purpose": planned.purpose},
            each.transcript,
            earlier[each.trial % len(earlier)].transcript if earlier else None,
        )


def _batches(trials: Iterator[StoredTrial]) -> Iterator[list[JsonValue]]:
    batch: list[JsonValue] = []
    room = _BATCH_BYTES
    for trial in trials:
        value, longest = to_jsonable_python(trial), _BATCH_BYTES
        while (size := len(json.dumps(value)) + 2) > _BATCH_BYTES and longest > 100:
            value = _shortened(value, longest := longest // 2)
        if batch and size > room:
            yield batch
            batch, room = [], _BATCH_BYTES
        batch.append(value)
        room -= size
    yield batch


def _shortened(value: JsonValue, longest: int) -> JsonValue:
    if isinstance(value, dict):
        return {name: _shortened(each, longest) for name, each in value.items()}
    if isinstance(value, list):
        return [_shortened(each, longest) for each in value]
    too_long = isinstance(value, str) and len(value) > longest
    return f"{str(value)[:longest]} [... the run's file has the rest]" if too_long else value
