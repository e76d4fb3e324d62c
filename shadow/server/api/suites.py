"""Suites' runs, and tasks drafted from live traffic."""

import time
from dataclasses import dataclass
from typing import Annotated

from pydantic import AwareDatetime, ConfigDict, Field

from shadow.core.errors import Refusal
from shadow.gate.evidence import RECORD, GateEvent
from shadow.server.api.labels import Accepted
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints, Input
from shadow.server.guard import Access
from shadow.storage import comparisons
from shadow.suites import drafts, files, stored
from shadow.suites.audit import Common
from shadow.suites.drafts import Chosen, Drafts
from shadow.suites.stored import RUNS, StoredTrial
from shadow.suites.summary import Summary
from stats.settings import GateSettings
from stats.store.rows import PRODUCTION
from stats.verdict import Decision

endpoints = Endpoints()

MAX_DRAFTS = 500
_COMMON_SHARE, _COMMON_DAYS = 0.05, 30

Count = Annotated[int, Field(ge=0, le=MAX_DRAFTS)]


class Listing(Input):
    suite: str | None = None
    limit: int = Field(default=100, ge=1, le=1000)


class RunId(Input):
    id: str = Field(pattern=r"^[0-9a-f]{16}$")


class Trials(RunId):
    model_config = ConfigDict(str_strip_whitespace=False)

    started_at: AwareDatetime
    trials: list[StoredTrial]


class Finished(Input):
    summary: Summary
    gate: GateSettings


class Sources(Input):
    pairs: list[str] = Field(default=[], max_length=MAX_DRAFTS)
    incident: str | None = None
    thumbs_down: Count = 0
    worst: Count = 0
    candidate: str | None = Field(default=None, description="Whose pairs. `worst` needs it.")


class OnePair(Input):
    sample: str
    comparison: str | None = None


@dataclass(frozen=True, slots=True)
class Download:
    filename: str
    text: str


@dataclass(frozen=True, slots=True)
class _Found:
    sample: str


@endpoints.get("/suite-runs")
async def list_runs(backend: Backend, given: Listing) -> list[Summary]:
    """Runs of suites, newest first."""
    runs = (await RUNS.latest(backend.store)).values()
    return [each for each in runs if given.suite in (None, each.run.suite)][: given.limit]


@endpoints.get("/suite-runs/{id}")
async def read_run(backend: Backend, given: RunId) -> Summary:
    """A run's verdict, pass rates and settings. Its trials are the pairs of the comparison with its id."""
    if found := await RUNS.about(backend.store, given.id):
        return found[-1]
    raise Refusal(404, f"No run has the id {given.id}.")


@endpoints.post("/suite-runs/{id}/trials")
async def add_trials(backend: Backend, given: Trials) -> Accepted:
    """Store some of a run's redacted trials. `shadow suite run` calls this."""
    await _require_no_live_comparison(backend, given.id)
    rows = [row for trial in given.trials for row in trial.rows(given.id, given.started_at)]
    await backend.store.insert(sorted(rows, key=lambda row: row.table))
    return Accepted(len(given.trials))


@endpoints.post("/suite-runs")
async def add_run(backend: Backend, given: Finished) -> Accepted:
    """Put a run on record, once its trials are stored. `shadow suite run` calls this."""
    store, summary, name = backend.store, given.summary, given.summary.run.id
    await _require_no_live_comparison(backend, name)
    if summary.verdict is Decision.BLOCK:
        await RECORD.append(
            store, name, GateEvent("block", time.time(), " ".join(summary.reasons), "success")
        )
    await RUNS.append(store, name, summary)
    await store.insert([stored.comparison(summary, given.gate).row()])
    return Accepted(1)


@endpoints.post("/suite-tasks")
async def draft_tasks(backend: Backend, given: Sources) -> Drafts:
    """Draft tasks from pairs, an incident's examples, thumbs down or the worst regressions."""
    store = backend.store
    comparison = await backend.gates.comparison(given.candidate) if given.candidate else None
    if comparison is None and (given.worst or given.candidate):
        raise Refusal(409, "candidate: name one that is being compared on live traffic.")
    sides = (comparison.id, PRODUCTION) if comparison else ()
    chosen = [Chosen(sample, "a pair", sides) for sample in given.pairs]
    if given.incident:
        examples = (await backend.alerts.incident(given.incident)).examples
        chosen += (
            Chosen(each.sample, f"an example of incident {given.incident}", (each.side,)) for each in examples
        )
    days = store.settings.transcript_days
    if given.thumbs_down:
        found = await store.fetch(_Found, "suite_thumbs", days=days, limit=given.thumbs_down)
        chosen += (Chosen(each.sample, "a thumbs down", (PRODUCTION,)) for each in found)
    if comparison and given.worst:
        found = await store.fetch(
            _Found, "suite_worst", comparison=comparison.id, days=days, limit=given.worst
        )
        chosen += (Chosen(each.sample, "a regression", (comparison.id,)) for each in found)
    return await drafts.draft(store, chosen)


@endpoints.get("/suite-tasks/{sample}")
async def download_task(backend: Backend, given: OnePair) -> Download:
    """A suite file that holds the task drafted from one live sample."""
    sides = (given.comparison, PRODUCTION) if given.comparison else ()
    if tasks := (await drafts.draft(backend.store, [Chosen(given.sample, "a pair", sides)])).tasks:
        return Download(f"{tasks[0].id}.yaml", files.as_yaml(tasks))
    raise Refusal(404, f"{given.sample}: no live sample with this id still has its text.")


@endpoints.get("/suite-coverage", Access.READ)
async def list_common(backend: Backend) -> list[Common]:
    """The slices and categories of issue that are common in production, and so belong in a suite."""
    return await backend.store.fetch(Common, "suite_common", days=_COMMON_DAYS, least=_COMMON_SHARE)


async def _require_no_live_comparison(backend: Backend, name: str) -> None:
    if any(each.id == name and each.suite is None for each in await comparisons.stored(backend.store)):
        raise Refusal(409, f"id: {name} is a comparison of live traffic.")
