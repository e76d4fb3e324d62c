"""One metric of one pair, as a row of a list shows it."""

from dataclasses import dataclass

from shadow.core.metrics import scale_in_lists
from shadow.storage.pairs import Pair, Side
from stats import Finding, words

# In one answer these are facts, and not rates.
_YES_OR_NO = {"error": "Failed", "hard_fail": "Hard fail", "success": "Success"}
_STEPS = {"steps_diverged": "Diverged steps", "steps_stand_ins": "Stand-in writes"}


@dataclass(frozen=True, slots=True)
class PairFigures:
    """Production's figure, which is empty for an answer alone, and then the listed side's."""

    before: str
    after: str
    finding: Finding | None = None


def heading(metric: str) -> str:
    """Names a metric of one answer. An empty name stands for overall quality."""
    return {"": "Overall quality", **_YES_OR_NO, **_STEPS}.get(metric) or words.label(metric)


def pair_figures(pair: Pair, metric: str) -> PairFigures:
    if not (pair.production and pair.candidate):
        return PairFigures("", _written(pair.candidate or pair.production, metric))
    before, after = _value(pair.production, metric), _value(pair.candidate, metric)
    finding = None
    if before is not None and after is not None and before != after:
        is_worse = (after - before) * scale_in_lists(metric).worsening > 0
        finding = Finding.WORSE if is_worse else Finding.BETTER
    elif after is None and before is not None and pair.candidate.outcome.failed:
        finding = Finding.WORSE
    return PairFigures(_written(pair.production, metric), _written(pair.candidate, metric), finding)


def _value(side: Side, metric: str) -> float | None:
    # A count of steps is stored only where there are some.
    return side.metrics.get(metric, 0 if metric in _STEPS else None) if metric else side.quality


def _written(side: Side | None, metric: str) -> str:
    value = _value(side, metric) if side else None
    if value is None:
        return "failed" if side and side.outcome.failed else words.UNKNOWN
    if metric in _YES_OR_NO:
        return "yes" if value else "no"
    return f"{value:,.0f}" if metric in _STEPS else words.figure(value, metric)
