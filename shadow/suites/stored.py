"""A run in the store: a comparison whose pairs are its trials, beside the baseline's."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from judges.scorecard import Scorecard
from judges.transcript import Answer
from shadow.candidates.case import Labels
from shadow.config import Config
from shadow.evaluation.results import ScoredPair
from shadow.runtime.client import connect
from shadow.storage.comparisons import Comparison
from shadow.storage.events import Journal
from shadow.storage.transcripts import Transcript
from shadow.suites.runs import Run
from shadow.suites.summary import Summary, shared_tasks
from stats.settings import GateSettings
from stats.store.rows import PRODUCTION, Row

RUNS = Journal("suite_run", Summary)

# The server takes 4 MiB in a request.
_BATCH_BYTES = 3 * 2**20


@dataclass(frozen=True, slots=True)
class StoredTrial:
    sample: str
    slices: Mapping[str, str]
    transcript: Transcript
    baseline: Transcript | None = None

    def rows(self, run: str, at: datetime) -> list[Row]:
        """No SampleRow, so neither the ledger nor drift sees it. Production's row is there for the task."""
        before = self.baseline
        labels = Labels(self.sample, at.timestamp(), self.slices.get("task", ""), slices=self.slices)
        pair = ScoredPair(before, self.transcript).row(run, labels)
        other = (before.answer, before.scorecard) if before else (Answer(), Scorecard())
        production, *_ = Transcript(self.transcript.task, *other).rows(at, self.sample, PRODUCTION)
        return [pair, production, *self.transcript.rows(at, self.sample, run)]


def comparison(summary: Summary, gate: GateSettings) -> Comparison:
    run = summary.run
    # Versions are held against each other only under one panel, and here only on the same tasks too.
    panel = repr([run.panel, sorted(task.digest for task in run.tasks.values())])
    return Comparison(
        id=run.id,
        candidate=run.agent,
        version=run.version,
        production_version=summary.baseline.label if summary.baseline else "",
        panel=hashlib.sha256(panel.encode()).hexdigest()[:16],
        gate=gate,
        dimensions=run.dimensions,
        judges=run.judges,
        scripted="judges" in run.scripted,
        suite=run.suite,
    )


async def upload(config: Config, run: Run, baseline: Run | None, summary: Summary) -> None:
    """The summary goes last, so a run is listed only once it is whole. Raises UserError."""
    at, path = run.header.started_at.isoformat(), f"/suite-runs/{run.header.id}"
    async with connect(config) as api:
        for batch in _batches(_trials(run, baseline)):
            await api.post(dict[str, Any], f"{path}/trials", started_at=at, trials=batch)
        whole = to_jsonable_python({"summary": summary, "gate": config.gate})
        await api.post(dict[str, Any], "/suite-runs", **whole)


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
