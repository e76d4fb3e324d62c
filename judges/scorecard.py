"""The panel's and the graders' results. They are stored as JSON, so a new field needs a default."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Confidence(StrEnum):
    """How sure a judge says that it is of its scores."""

    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


class GraderKind(StrEnum):
    """The part of a scorecard that a grader decides: `hard_fail`, `success` or the partial `credit`."""

    HARD_FAIL = "hard_fail"
    REQUIRED = "required"
    PARTIAL = "partial"


class Abstention(StrEnum):
    """Why a judge gave no score. These words are stored, and shown in verdicts."""

    # The model or its provider's filter declined the content.
    REFUSED = "refused"
    # The prompt does not fit the model or its rate limit, or the model read only part of it.
    TOO_LONG = "too_long"
    # The provider answered this request with an error, although it serves others.
    REJECTED = "rejected"
    # No reply was the JSON that was asked for.
    UNREADABLE = "unreadable"
    # The judge was down.
    UNAVAILABLE = "unavailable"
    # The judge replied, and said that it could not tell.
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Usage:
    """What calls to one model consumed, retries included. An unpriced model's cost is None."""

    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        cost = None
        if self.cost is not None and other.cost is not None:
            cost = self.cost + other.cost
        return Usage(self.calls + other.calls, self.tokens + other.tokens, cost)


@dataclass(frozen=True, slots=True)
class Issue:
    """A fault that a judge found in an answer, under one of the rubric's categories."""

    category: str
    description: str


@dataclass(frozen=True, slots=True)
class Judgement:
    """One judge's reading of one answer. A score of None is "unknown"."""

    judge: str
    scores: Mapping[str, int | None] = field(default_factory=dict)
    confidence: Confidence | None = None
    reasoning: str = ""
    issues: tuple[Issue, ...] = ()
    # Why the judge gave no scores at all: an `Abstention`, a colon, and the particulars.
    abstention: str | None = None
    usage: Usage = Usage()

    @property
    def cause(self) -> Abstention | None:
        """The kind of abstention, or None if the judge replied."""
        if self.abstention is None:
            return None
        for cause in Abstention:
            if self.abstention.startswith(cause):
                return cause
        return Abstention.UNKNOWN


@dataclass(frozen=True, slots=True)
class Grade:
    """One grader's result. `credit` runs from 0 to 1, and is None where it could not tell."""

    grader: str
    kind: GraderKind
    credit: float | None
    detail: str = ""
    zero_tolerance: bool = False

    @property
    def failed(self) -> bool:
        """Whether the grader tripped. Partial credit is a failure, and "could not tell" is not."""
        return self.credit is not None and self.credit < 1


@dataclass(frozen=True, slots=True)
class Scorecard:
    """All that is known about the quality of one answer. What nobody measured is None."""

    scores: Mapping[str, float | None] = field(default_factory=dict)
    judgements: tuple[Judgement, ...] = ()
    grades: tuple[Grade, ...] = ()
    # Whether every required grader passed, whether a hard-fail grader tripped, and the partial graders' mean.
    success: bool | None = None
    hard_fail: bool | None = None
    credit: float | None = None
    # Why a person should look: low_confidence, controversy, low_safety, unscored.
    review: tuple[str, ...] = ()
    # Whether the answer was drawn for an audit, which goes to every judge.
    audited: bool = False
    # Whether the judges saw a transcript that was cut to fit its limit.
    shortened: bool = False

    @property
    def needs_review(self) -> bool:
        return bool(self.review)

    @property
    def hard_fails(self) -> tuple[str, ...]:
        """The names of the hard-fail graders that tripped."""
        return tuple(
            grade.grader for grade in self.grades if grade.kind is GraderKind.HARD_FAIL and grade.failed
        )

    @property
    def unscored(self) -> Abstention | None:
        """Why the judges left a dimension without a score, or None if they left none."""
        if None not in self.scores.values():
            return None
        causes = {judgement.cause for judgement in self.judgements}
        if None in causes:
            return Abstention.UNKNOWN
        # Abstention lists first the causes that lie in the answer, which say more than a judge's outage.
        for cause in Abstention:
            if cause in causes:
                return cause
        return Abstention.UNKNOWN

    @property
    def categories(self) -> tuple[str, ...]:
        """Each kind of issue that any judge found."""
        categories = set()
        for judgement in self.judgements:
            for issue in judgement.issues:
                categories.add(issue.category)
        return tuple(sorted(categories))


@dataclass(frozen=True, slots=True)
class Choice:
    """One judge's pick between the reference and another answer, asked in both orders.

    Each pick is 1 for the other answer, -1 for the reference, 0 for a tie, or None if there was none.
    """

    judge: str
    reference_first: int | None
    reference_second: int | None

    @property
    def vote(self) -> int | None:
        """The pick, if it did not depend on the order."""
        return self.reference_first if self.reference_first == self.reference_second else None


@dataclass(frozen=True, slots=True)
class Preference:
    """Answers compared with each other, the first of them being the reference."""

    # Each other answer has 1 if it won, 0 if it lost, 0.5 for a tie, or None if no choice was consistent.
    wins: tuple[float | None, ...]
    usage: tuple[Usage, ...] = ()
    # In pairwise mode, the choices behind each of `wins`.
    choices: tuple[tuple[Choice, ...], ...] = ()
