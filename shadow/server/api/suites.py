"""Routes for the runs of suites, and for tasks drafted from live traffic."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import AwareDatetime, ConfigDict, Field

from shadow.core.errors import Conflict, NotFound
from shadow.core.inputs import Input
from shadow.server.api.labels import Accepted
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.server.guard import Access
from shadow.storage.samples import Common, common_in_production
from shadow.suites import drafts, files
from shadow.suites.drafts import Chosen, Drafts, choose_failures
from shadow.suites.stored import RUNS, StoredTrial, store_run, store_trials
from shadow.suites.summary import Summary
from stats import GateSettings
from stats.store import PRODUCTION

endpoints = Endpoints()

MAX_DRAFTS = 500
# A slice or an issue category is common if it has this share of production over this many days.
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


# A finished run, with the gate's settings that its verdict used.
class Finished(Input):
    summary: Summary
    gate: GateSettings


# Where in live traffic to draft tasks from.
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


@endpoints.get("/suite-runs")
async def list_runs(backend: Backend, given: Listing) -> list[Summary]:
    """Runs of suites, newest first."""
    runs = (await RUNS.latest(backend.store)).values()
    return [summary for summary in runs if given.suite in (None, summary.run.suite)][: given.limit]


@endpoints.get("/suite-runs/{id}")
async def read_run(backend: Backend, given: RunId) -> Summary:
    """A run's verdict, pass rates and settings. Its trials are the pairs of the comparison with its id."""
    summaries = await RUNS.about(backend.store, given.id)
    if not summaries:
        raise NotFound(f"No run has the id {given.id}.")
    return summaries[-1]


@endpoints.post("/suite-runs/{id}/trials")
async def add_trials(backend: Backend, given: Trials) -> Accepted:
    """Store some of a run's redacted trials. `shadow suite run` calls this."""
    await store_trials(backend.store, given.id, given.started_at, given.trials)
    return Accepted(len(given.trials))


@endpoints.post("/suite-runs")
async def add_run(backend: Backend, given: Finished) -> Accepted:
    """Put a run on record, once its trials are stored. `shadow suite run` calls this."""
    await store_run(backend.store, given.summary, given.gate)
    return Accepted(1)


@endpoints.post("/suite-tasks")
async def draft_tasks(backend: Backend, given: Sources) -> Drafts:
    """Draft tasks from pairs, an incident's examples, thumbs down or the worst regressions."""
    store = backend.store
    comparison = await backend.gates.comparison(given.candidate) if given.candidate else None
    if comparison is None and (given.worst or given.candidate):
        raise Conflict("candidate: name one that is being compared on live traffic.")
    sides = (comparison.id, PRODUCTION) if comparison else ()
    chosen = [Chosen(sample, "a pair", sides) for sample in given.pairs]
    if given.incident:
        incident = await backend.alerts.incident(given.incident)
        for example in incident.examples:
            chosen.append(Chosen(example.sample, f"an example of incident {given.incident}", (example.side,)))
    chosen += await choose_failures(
        store, comparison.id if comparison else None, given.thumbs_down, given.worst
    )
    return await drafts.draft(store, chosen)


@endpoints.get("/suite-tasks/{sample}")
async def download_task(backend: Backend, given: OnePair) -> Download:
    """A suite file that holds the task drafted from one live sample."""
    sides = (given.comparison, PRODUCTION) if given.comparison else ()
    drafted = await drafts.draft(backend.store, [Chosen(given.sample, "a pair", sides)])
    if not drafted.tasks:
        raise NotFound(f"{given.sample}: no live sample with this id still has its text.")
    return Download(f"{drafted.tasks[0].id}.yaml", files.as_yaml(drafted.tasks))


@endpoints.get("/suite-coverage", Access.READ)
async def list_common(backend: Backend) -> list[Common]:
    """The slices and categories of issue that are common in production, and so belong in a suite."""
    return await common_in_production(backend.store, _COMMON_DAYS, _COMMON_SHARE)
