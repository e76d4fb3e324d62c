"""What became of one sample, and the rows that say so."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from judges.scorecard import GraderKind
from sampler.messages import Sample
from shadow.metrics import measure
from shadow.transcripts import Transcript
from stats.store.rows import PRODUCTION, EnvelopeRow, PairRow, Row, SampleRow, moment


@dataclass(frozen=True, slots=True)
class Result:
    """Candidates are keyed by their comparison's id. Each either answered or was skipped for a reason."""

    sample: Sample
    panel: str
    production: Transcript | None = None
    candidates: Mapping[str, Transcript] = field(default_factory=dict)
    skipped: Mapping[str, str] = field(default_factory=dict)
    wins: Mapping[str, float] = field(default_factory=dict)
    slices: Mapping[str, str] = field(default_factory=dict)
    keys: tuple[str, ...] = ()
    envelope: EnvelopeRow | None = None
    # Set when the sample gave no pair, although there were candidates, or nothing at all.
    dropped: str = ""

    @classmethod
    def nothing(cls, sample: Sample, panel: str, comparisons: Sequence[str], reason: str) -> "Result":
        return cls(sample, panel, skipped=dict.fromkeys(comparisons, reason), dropped=reason)

    def rows(self) -> list[Row]:
        at, sample, session = moment(self.sample.captured_at), self.sample.id, self.sample.session or ""
        rows: list[Row] = [
            PairRow(side, at, sample, reason, session) for side, reason in self.skipped.items()
        ]
        if self.production is None:
            return [*rows, SampleRow(at, sample, self.dropped, session=session)]

        answer, scorecard = self.production.answer, self.production.scorecard
        production = SampleRow(
            at,
            sample,
            self.dropped,
            replayed=bool(self.candidates),
            session=session,
            production_version=self.sample.production_version,
            panel=self.panel,
            keys=self.keys,
            slices=self.slices,
            outcome=answer.outcome,
            metrics=measure(answer, scorecard),
            issues=scorecard.categories,
            review=scorecard.review,
        )
        rows += [production, *self.production.rows(at, sample, PRODUCTION)]
        rows += [self.envelope] if self.envelope else []
        for side, transcript in self.candidates.items():
            rows += [self._pair(side, production, transcript), *transcript.rows(at, sample, side)]
        return rows

    def _pair(self, comparison: str, production: SampleRow, candidate: Transcript) -> PairRow:
        win = {"win": self.wins[comparison]} if comparison in self.wins else {}
        hard = (grade for grade in candidate.scorecard.grades if grade.kind is GraderKind.HARD_FAIL)
        return PairRow(
            comparison,
            production.captured_at,
            production.id,
            session=production.session,
            slices=production.slices,
            production_outcome=production.outcome,
            production_metrics=production.metrics,
            production_issues=production.issues,
            candidate_outcome=candidate.answer.outcome,
            candidate_metrics=measure(candidate.answer, candidate.scorecard) | win,
            candidate_issues=candidate.scorecard.categories,
            candidate_review=candidate.scorecard.review,
            hard_fails=tuple(grade.grader for grade in hard if grade.credit is not None and grade.credit < 1),
        )
