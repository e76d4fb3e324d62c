"""The samples that gave a comparison no pair, with what each reason means for its verdict."""

from collections.abc import Collection
from dataclasses import dataclass

from shadow.core.skip_causes import explain
from shadow.core.skips import Cause, cause_of
from stats import Verdict

# The gravest comes first.
_EFFECTS = {
    Cause.CANDIDATE: "the candidate's loss",
    Cause.SHADOW: "Shadow's loss",
    Cause.REQUEST_KIND: "never compared",
    Cause.FREE: "harmless",
}


@dataclass(frozen=True, slots=True)
class Skipped:
    """The samples that gave no pair for one reason, and their share of all that the comparison was due."""

    reason: str
    count: int
    share: float
    effect: str
    # Whether they could hide a fault of the candidate's.
    matters: bool
    explanation: str
    # Whether they can be listed. Those that never reached an evaluator were only counted.
    are_stored: bool


def skipped_samples(verdict: Verdict, stored_reasons: Collection[str]) -> list[Skipped]:
    """Lists a verdict's skips and losses, the gravest kind first, and then the commonest."""
    counts = {**verdict.skips, **verdict.lost}
    due = verdict.pairs + sum(counts.values())
    rows = []
    for cause, effect in _EFFECTS.items():
        for reason, count in sorted(counts.items(), key=lambda entry: -entry[1]):
            if count and cause_of(reason) is cause:
                matters, are_stored = cause is not Cause.FREE, reason in stored_reasons
                rows.append(Skipped(reason, count, count / due, effect, matters, explain(reason), are_stored))
    return rows
