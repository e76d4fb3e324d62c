"""What became of one case: its scored answers, their metrics, and the rows that hold those."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from judges import Usage
from shadow.candidates.case import Labels
from shadow.core.metrics import measure
from shadow.core.skips import Cause, Skip, SkipReason, cause_of
from shadow.formats.prices import in_one_measure
from shadow.storage.transcripts import Transcript
from shadow.tools.refusals import was_refused
from stats import CONTROL_PREFIX
from stats.store import PairRow, moment


@dataclass(frozen=True, slots=True)
class ScoredPair:
    """Both sides' redacted and scored answers. A suite that has no baseline has no production."""

    production: Transcript | None
    candidate: Transcript
    identical: bool = False
    win: float | None = None
    # Whether the candidate was sent a request that was rebuilt from a trace.
    rebuilt: bool = False
    # What production's own model and prompt answered to that request.
    control: Transcript | None = None
    # What the judges took to compare the sample's answers with each other.
    comparing: Usage = field(default_factory=Usage)

    def row(self, comparison: str, labels: Labels) -> PairRow:
        """The pair's numbers, as the store keeps them and the gate reads them."""
        production, candidate = self.production, self.candidate
        row = _row_with_production(comparison, labels, production)
        # What a candidate said after its seal refused a call is kept for people, and is no evidence.
        if was_refused(candidate.answer.steps):
            return replace(
                row, skipped=SkipReason.CANDIDATE_UNDECLARED_HOST, candidate_outcome=candidate.answer.outcome
            )
        production_metrics, candidate_metrics = dict(row.production_metrics), _metrics(candidate)
        unscored = candidate.scorecard.unscored
        if production:
            production_amounts, candidate_amounts = in_one_measure(production.answer, candidate.answer)
            production_metrics |= production_amounts
            candidate_metrics |= candidate_amounts
            unscored = unscored or production.scorecard.unscored
        if self.identical:
            candidate_metrics["identical"] = 1.0
        if self.rebuilt:
            candidate_metrics["request_rebuilt"] = 1.0
        hard_fails = candidate.scorecard.hard_fails
        if self.control:
            candidate_metrics |= _control_metrics(self.control, candidate)
            hard_fails = tuple(name for name in hard_fails if name not in self.control.scorecard.hard_fails)
        judging = self._judging()
        if judging.calls:
            candidate_metrics["judge_calls"] = float(judging.calls)
            if judging.cost is not None:
                candidate_metrics["judge_cost"] = judging.cost
        if self.win is not None:
            candidate_metrics["win"] = self.win
        return replace(
            row,
            production_metrics=production_metrics,
            candidate_outcome=candidate.answer.outcome,
            candidate_metrics=candidate_metrics,
            candidate_issues=candidate.scorecard.categories,
            candidate_review=candidate.scorecard.review,
            hard_fails=hard_fails,
            unscored=unscored or "",
        )

    def _judging(self) -> Usage:
        usage = self.comparing
        for side in filter(None, (self.production, self.candidate, self.control)):
            usage = sum((judgement.usage for judgement in side.scorecard.judgements), usage)
        return usage


@dataclass(frozen=True, slots=True)
class Evaluation:
    """Each candidate, by its name, has either a pair or a skip."""

    labels: Labels
    production: Transcript | None = None
    pairs: Mapping[str, ScoredPair] = field(default_factory=dict)
    skips: Mapping[str, Skip] = field(default_factory=dict)
    # The candidates whose answers were left unjudged, by a draw made before they were asked.
    unjudged: frozenset[str] = frozenset()

    def pair_row(self, candidate: str, comparison: str = "") -> PairRow:
        if candidate not in self.unjudged:
            return self._pair_row(candidate, comparison)
        # Production's scores go too, so that no page sets a judged answer against one that was only graded.
        production = self.production and _without_scores(self.production)
        pairs = {name: replace(pair, production=production) for name, pair in self.pairs.items()}
        row = replace(self, production=production, pairs=pairs)._pair_row(candidate, comparison)
        return replace(row, candidate_metrics={**row.candidate_metrics, "unjudged": 1.0})

    def _pair_row(self, candidate: str, comparison: str) -> PairRow:
        if candidate in self.pairs:
            return self.pairs[candidate].row(comparison, self.labels)
        reason = self.skips[candidate].reason
        # The candidate's losses keep their place among the pairs, with production's numbers.
        production = self.production if cause_of(reason) is Cause.CANDIDATE else None
        return replace(_row_with_production(comparison, self.labels, production), skipped=reason)


def _without_scores(side: Transcript) -> Transcript:
    return replace(side, scorecard=replace(side.scorecard, scores={}, judgements=(), review=()))


def _row_with_production(comparison: str, labels: Labels, production: Transcript | None) -> PairRow:
    row = PairRow(
        comparison,
        moment(labels.captured_at),
        labels.id,
        session=labels.session,
        thread=labels.thread,
        slices=labels.slices,
    )
    if production is None:
        return row
    return replace(
        row,
        production_outcome=production.answer.outcome,
        production_metrics=_metrics(production),
        production_issues=production.scorecard.categories,
    )


def _metrics(side: Transcript) -> dict[str, float]:
    metrics = measure(side.answer, side.scorecard)
    if all(grade.credit is not None for grade in side.scorecard.grades):
        metrics["graded"] = 1.0
    return metrics


def _control_metrics(control: Transcript, candidate: Transcript) -> dict[str, float]:
    amounts, _ = in_one_measure(control.answer, candidate.answer)
    return {CONTROL_PREFIX + name: value for name, value in (_metrics(control) | amounts).items()}
