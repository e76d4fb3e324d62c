"""Stores a run as a comparison, whose pairs are the run's trials beside the baseline's."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from judges import Answer, Scorecard
from shadow.candidates.case import Labels
from shadow.core.errors import Conflict
from shadow.evaluation.results import ScoredPair
from shadow.storage.comparisons import RECORD, Comparison, GateEvent, stored_comparisons
from shadow.storage.events import Journal
from shadow.storage.transcripts import Transcript
from shadow.suites.summary import Summary
from stats import Decision, GateSettings
from stats.store import PRODUCTION, Row, Store

RUNS = Journal("suite_run", Summary)


@dataclass(frozen=True, slots=True)
class StoredTrial:
    """A trial as it is sent to the store, with the baseline's trial if there is one."""

    sample: str
    slices: Mapping[str, str]
    transcript: Transcript
    baseline: Transcript | None = None

    def rows(self, run: str, at: datetime) -> list[Row]:
        """Returns the rows of the trial's pair and of both transcripts.

        There is no SampleRow, so neither the ledger nor drift sees the trial. Production's row is written
        even without a baseline, because it holds the task.
        """
        baseline = self.baseline
        labels = Labels(self.sample, at.timestamp(), self.slices.get("task", ""), slices=self.slices)
        pair = ScoredPair(baseline, self.transcript).row(run, labels)
        baseline_result = (baseline.answer, baseline.scorecard) if baseline else (Answer(), Scorecard())
        production, *_ = Transcript(self.transcript.task, *baseline_result).rows(at, self.sample, PRODUCTION)
        return [pair, production, *self.transcript.rows(at, self.sample, run)]


async def store_trials(store: Store, run: str, started_at: datetime, trials: Sequence[StoredTrial]) -> None:
    """Stores some of a run's trials. Raises Conflict if a comparison of live traffic has the run's id."""
    await _require_no_live_comparison(store, run)
    rows = [row for trial in trials for row in trial.rows(run, started_at)]
    await store.insert(sorted(rows, key=lambda row: row.table))


async def store_run(store: Store, summary: Summary, gate: GateSettings) -> None:
    """Records a run, once its trials are stored. Raises Conflict as `store_trials` does."""
    run = summary.run.id
    await _require_no_live_comparison(store, run)
    if summary.verdict is Decision.BLOCK:
        await RECORD.append(store, run, GateEvent("block", time.time(), " ".join(summary.reasons), "success"))
    await RUNS.append(store, run, summary)
    await store.insert([_as_comparison(summary, gate).row()])


async def _require_no_live_comparison(store: Store, run: str) -> None:
    for comparison in await stored_comparisons(store):
        if comparison.id == run and comparison.suite is None:
            raise Conflict(f"id: {run} is a comparison of live traffic.")


def _as_comparison(summary: Summary, gate: GateSettings) -> Comparison:
    run = summary.run
    # Versions are compared only under one panel. Runs must share their tasks too, so those count as panel.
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
