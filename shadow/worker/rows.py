"""The rows that a live sample's evaluation is stored as."""

from collections.abc import Mapping
from dataclasses import replace

from sampler import Sample
from shadow.core.metrics import measure
from shadow.evaluation.results import Evaluation
from shadow.sources.slices import feedback_keys
from stats.store import PRODUCTION, Row, SampleRow, moment


def sample_row(sample: Sample, evaluation: Evaluation, panel: str, dropped: str = "") -> SampleRow:
    """The ledger's entry. A sample that no candidate answered is dropped, and keeps production's numbers."""
    if evaluation.skips and not evaluation.pairs:
        dropped = next(iter(evaluation.skips.values())).reason
    labels, production = evaluation.labels, evaluation.production
    row = SampleRow(moment(sample.captured_at), sample.id, dropped, session=labels.session)
    if production is None:
        return row
    return replace(
        row,
        replayed=bool(evaluation.pairs),
        thread=labels.thread,
        production_version=sample.production_version,
        panel=panel,
        keys=feedback_keys(sample, production.answer),
        slices=labels.slices,
        outcome=production.answer.outcome,
        metrics=measure(production.answer, production.scorecard),
        issues=production.scorecard.categories,
        review=production.scorecard.review,
    )


def production_rows(evaluation: Evaluation) -> list[Row]:
    labels, production = evaluation.labels, evaluation.production
    return production.rows(moment(labels.captured_at), labels.id, PRODUCTION) if production else []


def candidate_rows(evaluation: Evaluation, comparisons: Mapping[str, str]) -> list[Row]:
    """`comparisons` gives each candidate's comparison's id."""
    labels = evaluation.labels
    rows: list[Row] = [
        evaluation.pair_row(name, comparisons[name]) for name in (*evaluation.pairs, *evaluation.skips)
    ]
    for name, pair in evaluation.pairs.items():
        rows += pair.candidate.rows(moment(labels.captured_at), labels.id, comparisons[name])
    return rows
