"""The route for the judges' probes, their agreement with people and each other, their rates and cost."""

import asyncio
from dataclasses import dataclass
from datetime import datetime

from judges import Usage
from judges.calibration import Agreement
from shadow.gate.probes import stored_probing
from shadow.labels.calibration import stored_item
from shadow.labels.judge_quality import (
    Corrections,
    agreement_with_people,
    calibration_warnings,
    weekly_corrections,
)
from shadow.server.api.trends import Weeks
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.storage.judges import Between, JudgeWeek, judges_between, judges_by_week
from shadow.storage.labels import labelled_answers, read_label_rows
from shadow.storage.spend import Spend, spend_since
from shadow.suites.stored import RUNS
from stats import Probing
from stats.store import Store

endpoints = Endpoints()


class Chosen(Weeks):
    dimension: str | None = None


@dataclass(frozen=True, slots=True)
class Judges:
    scripted: bool
    dimensions: tuple[str, ...]
    # The dimension that `agreement` and `between` are about.
    dimension: str
    labelled: int
    # Agreement with people's labels: the panel's first, then each judge's.
    agreement: list[Agreement]
    between: list[Between]
    weeks: list[JudgeWeek]
    corrections: list[Corrections]
    spend: list[Spend]
    # What the suite runs that began in the period consumed, by judge. It is outside the daily budget.
    suite_usage: dict[str, Usage]
    # This is None where the judges are not probed.
    probes: Probing | None
    warnings: list[str]


@endpoints.get("/judges")
async def read_judges(backend: Backend, given: Chosen) -> Judges:
    """The judges' probes, agreement with people and each other on one dimension, weekly rates and cost."""
    store, dimensions, since = backend.store, backend.panel.rubric.names, given.since
    dimension = given.dimension if given.dimension and given.dimension in dimensions else dimensions[0]
    answers, label_rows, between, weeks, spend = await asyncio.gather(
        labelled_answers(store),
        read_label_rows(store),
        judges_between(store, dimension, since),
        judges_by_week(store, since),
        spend_since(store, since),
    )
    items = {
        answer.id: stored_item(answer, backend.panel.weights)
        for answer in answers
        if answer.scorecard.judgements
    }
    label_dates = {f"{row.sample}:{row.side}": row.at.date() for row in label_rows if row.at >= since}
    labelled = list(items.values())
    agreement = await asyncio.to_thread(agreement_with_people, labelled, dimension, backend.config.judges)
    warnings = await asyncio.to_thread(
        calibration_warnings, labelled, dimensions, agreement, backend.config.judges
    )
    return Judges(
        await backend.gates.is_scripted(),
        dimensions,
        dimension,
        len(items),
        agreement,
        between,
        weeks,
        weekly_corrections(items, label_dates),
        [entry for entry in spend if entry.role == "judge"],
        await _suite_usage(store, since),
        await _probing(backend),
        [*backend.panel.warnings(agent_model=None), *warnings],
    )


async def _suite_usage(store: Store, since: datetime) -> dict[str, Usage]:
    totals: dict[str, Usage] = {}
    for summary in (await RUNS.latest(store)).values():
        if summary.run.started_at >= since:
            for judge, usage in summary.judge_usage.items():
                totals[judge] = totals.get(judge, Usage()) + usage
    return totals


async def _probing(backend: Backend) -> Probing | None:
    """Reads the probes of the panel that scores now. Where flags named it, only a comparison knows it."""
    for comparison in (await backend.gates.current()).values():
        if comparison and comparison.probed_setup:
            setup = comparison.probed_setup
            return await stored_probing(backend.store, comparison.panel, setup, comparison.dimensions)
    panel = backend.panel
    if not panel.is_probed:
        return None
    return await stored_probing(backend.store, panel.fingerprint, panel.setup, panel.dimensions)
