"""Defines the gate's inputs other than the pairs, and the verdict that it returns. Times are Unix seconds."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field
from enum import StrEnum
from operator import add
from typing import TYPE_CHECKING, Literal

from stats.scales import Direction, Kind

if TYPE_CHECKING:
    from stats.observations import Draws, Pairs


class Decision(StrEnum):
    PROMOTE = "promote"
    BLOCK = "block"
    COLLECTING = "collecting"
    INCONCLUSIVE = "inconclusive"


class State(StrEnum):
    """Where one metric stands against its margin."""

    PASSED = "passed"
    BLOCKED = "blocked"
    APPROVED = "approved"
    UNDECIDED = "undecided"
    UNGATED = "ungated"


class Finding(StrEnum):
    """Whether the candidate differs from production at all, whatever the margin."""

    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "unclear"


@dataclass(frozen=True, slots=True)
class Approval:
    """A person's acceptance of a block. `metric` is the block's key, which may name a slice too."""

    metric: str
    by: str
    reason: str
    at: float


@dataclass(frozen=True, slots=True)
class Hold:
    """A reason why the evidence cannot yet promote. The message gives its cause, then what lifts it."""

    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Subject:
    """The pairs that a hold is about, by the hold's code. A field that is empty narrows nothing."""

    hold: str
    metric: str = ""
    # One value of one slice, as NAME=VALUE.
    slice: str = ""
    grader: str = ""
    since: float | None = None


@dataclass(frozen=True, slots=True)
class Spent:
    """What a verdict's evidence has cost. The dollars leave out the calls that have no price."""

    judge_calls: int = 0
    judge_dollars: float = 0.0
    candidate_calls: int = 0
    candidate_dollars: float = 0.0
    unpriced_calls: int = 0

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(*map(add, astuple(self), astuple(other)))

    def with_probes(self, probes: "Probing | None") -> "Spent":
        if probes is None:
            return self
        return self + Spent(
            probes.calls, probes.dollars, unpriced_calls=0 if probes.dollars else probes.calls
        )


@dataclass(frozen=True, slots=True)
class Caught:
    """How many planted defects one judge caught, of those that it was asked about."""

    caught: int
    probes: int


@dataclass(frozen=True, slots=True)
class KindProbed:
    """What the panel, and each of its judges, made of one kind of planted defect."""

    state: Literal["passed", "missed", "undecided", "untested"]
    caught: int = 0
    probes: int = 0
    # Those of `probes` that the panel gave no score.
    abstained: int = 0
    # Further probes, which do not count because the answer scored badly without its defect too.
    already_bad: int = 0
    judges: Mapping[str, Caught] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Probing:
    """What planted defects have shown about the judges, by kind of defect."""

    kinds: Mapping[str, KindProbed]
    holds: tuple[Hold, ...] = ()
    # When judges that had missed defects were shown to catch them. Earlier scores prove nothing.
    mended_at: float | None = None
    # The judge calls on planted answers, and what the priced ones cost.
    calls: int = 0
    dollars: float = 0.0

    @property
    def has_missed(self) -> bool:
        return any(hold.code == "probes_missed" for hold in self.holds)

    @property
    def judges(self) -> list[str]:
        return sorted({judge for kind in self.kinds.values() for judge in kind.judges})


@dataclass(frozen=True, slots=True)
class Circumstances:
    """What the gate needs to know about a comparison that the pairs do not show."""

    # Every pair captured before this time is among those given. With None, every unit is closed.
    watermark: float | None = None
    # The present time. It is None for a finished comparison, whose evidence does not go stale.
    now: float | None = None
    last_pair_at: float | None = None
    # Samples that gave no pair, by reason. `skips` were left out before any result was seen.
    skips: Mapping[str, int] = field(default_factory=dict)
    # Those of `skips` whose reason is a kind of request, so that no request of that kind is ever compared.
    uncompared: Mapping[str, int] = field(default_factory=dict)
    # Those of `skips` that are later turns of conversations whose beginning is not known.
    unfollowed: Mapping[str, int] = field(default_factory=dict)
    # Those of `skips` that were left out at random because a verdict was in.
    thinned: int = 0
    # The samples that escaped thinning, by the reason that their replay gave no pair. "" is for the pairs.
    replays: Mapping[str, int] = field(default_factory=dict)
    # Samples that Shadow lost, whatever the candidate would have done.
    lost: Mapping[str, int] = field(default_factory=dict)
    # Samples that the candidate has not answered. They keep their place among the pairs, marked `lost`.
    candidate_losses: Mapping[str, int] = field(default_factory=dict)
    # Those of the candidate's losses in which its seal refused a call, and the hosts of such calls.
    refused: int = 0
    refused_hosts: Sequence[str] = ()
    # The hosts from which its seal kept it from reading in the background. Any may explain a block.
    missed_reads: Sequence[str] = ()
    # Production's tool calls that no recording holds, if they may explain the candidate's stand-ins.
    unrecorded_calls: int = 0
    # The dimensions that the judges were asked to score.
    dimensions: Sequence[str] = ()
    # How often the judges gave no score, by cause.
    abstentions: Mapping[str, int] = field(default_factory=dict)
    # For each slice's name, each value's share of production's last seven days.
    production_slices: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    # The newest pairs, where those given stop at the unit budget and these come after them.
    later_pairs: "Pairs | None" = None
    # Holds that the caller found, which the pairs do not show.
    holds: Sequence[Hold] = ()
    # This is None where the judges are not probed.
    probes: Probing | None = None
    # How many pairs have both answers, where not all of them are given.
    stored: int | None = None
    # The `blocks` of earlier verdicts, which stand whatever the newer pairs show.
    latched: Mapping[str, str] = field(default_factory=dict)
    approvals: Sequence[Approval] = ()
    # How often the candidate tripped each grader that tolerates nothing.
    zero_tolerance: Mapping[str, int] = field(default_factory=dict)
    # Whether the candidate is a copy of production, run as an A/A test.
    control: bool = False
    # The versions that Pareto-dominate the candidate.
    dominated_by: tuple[str, ...] = ()
    # Whether the pairs' order means nothing, as in a file that may be sorted. All are then read, in one look.
    unordered: bool = False
    # People's labels, or None where no pairs can be drawn for them.
    draws: "Draws | None" = None
    spent: Spent | None = None


@dataclass(frozen=True, slots=True)
class Metric:
    """One metric's figures on both sides, and where it stands against its margin.

    `difference`, `interval` and `limit` share one scale: candidate minus production, or for an amount the
    relative change (0.5 is +50%). `limit` is the margin with its sign. The metric passes when the whole
    interval is on the `better` side of the limit, and blocks when all of it is on the other.
    """

    production: float
    candidate: float
    difference: float
    interval: tuple[float, float]
    margin: float | None
    limit: float | None
    kind: Kind
    better: Direction
    state: State
    gated: bool
    finding: Finding
    units: int
    # The standard deviation of one unit's difference. On a control it is the noise of agent and judges.
    noise: float
    # Pairs in which a side's value is unknown. They count as worst for a promotion and best for a block.
    missing: int = 0
    cap: float | None = None
    # Pairs in which a side went past the cap.
    clipped: int = 0
    # The column that was read, if not the metric's own: "tokens" for a cost without prices.
    measured_in: str | None = None
    # Whether the figures count failed requests. They do where that is worse for the candidate.
    with_failures: bool = False
    # For tokens and cost, the pairs in which a side's figure was estimated from its text.
    estimated: int = 0
    pairs_needed: int | None = None
    seconds_needed: float | None = None


@dataclass(frozen=True, slots=True)
class PeopleMetric:
    """One dimension as people scored it, on the scale of `Metric`. With no score yet it has no difference."""

    margin: float
    state: State
    difference: float | None
    interval: tuple[float, float]


@dataclass(frozen=True, slots=True)
class People:
    """What people's labels of the drawn pairs show."""

    metrics: Mapping[str, PeopleMetric]
    # The draws that were read. Identical answers, and pairs in which both sides failed, need no label.
    draws: int
    # The pairs that people labelled, those of them behind an awaited draw, and those that were corrected.
    labels: int
    unread: int
    corrected: int
    # Draws that were lost or abandoned. They count as worst for a promotion and best for a block.
    missing: int
    # An estimate, which is 0 once people have decided, and None if the candidate is too near a margin.
    labels_needed: int | None


@dataclass(frozen=True, slots=True)
class SliceMetric:
    """One metric's figures within one slice, on the scale of `Metric`."""

    production: float
    candidate: float
    difference: float
    finding: Finding


@dataclass(frozen=True, slots=True)
class Slice:
    """The gated metrics over the pairs that share one value of a slice, such as one route."""

    name: str
    value: str
    pairs: int
    metrics: Mapping[str, SliceMetric]


@dataclass(frozen=True, slots=True)
class Span:
    """The capture times of the first and the last pair that a verdict rests on."""

    start: float
    end: float


@dataclass(frozen=True, slots=True)
class Verdict:
    """The gate's decision on a comparison, with its reasons and the figures behind it."""

    verdict: Decision
    # All pairs stored, and the closed units that the evidence rests on.
    pairs: int = 0
    units: int = 0
    reasons: tuple[str, ...] = ()
    # Empty on a promotion.
    holds: tuple[Hold, ...] = ()
    # Where the holds on slices, and on what has got worse, are to be seen. The worst slice comes first.
    subjects: tuple[Subject, ...] = ()
    warnings: tuple[str, ...] = ()
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    not_measured: tuple[str, ...] = ()
    slices: tuple[Slice, ...] = ()
    skips: Mapping[str, int] = field(default_factory=dict)
    # Samples lost by Shadow or by the candidate, by reason.
    lost: Mapping[str, int] = field(default_factory=dict)
    # Of the samples taken, the share that Shadow itself lost.
    lost_share: float = 0.0
    span: Span | None = None
    # An upper bound on the chance of a false promote, and likewise on the chance of a false block.
    error_rate: float = 0.05
    win_rate: float | None = None
    control: bool = False
    # Why each metric, slice or grader blocked, approved or not. Hand them back as `latched`.
    blocks: Mapping[str, str] = field(default_factory=dict)
    approvals: tuple[Approval, ...] = ()
    # This is None where the judges are not probed.
    probes: Probing | None = None
    # Whose scores the error rate is about. A block that people's labels do not show rests on the judges.
    rests_on: Literal["judges", "people"] = "judges"
    people: People | None = None
    # The judges' calls include the probes.
    spent: Spent | None = None


@dataclass(frozen=True, slots=True)
class Point:
    """A metric's difference and interval as they stood after some units."""

    at: float
    units: int
    difference: float
    interval: tuple[float, float]
