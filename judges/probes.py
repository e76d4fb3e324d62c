"""Says which defects a rubric should see, and reads from two sets of scores whether one was caught."""

from collections.abc import Mapping, Sequence

from judges.defects import Defect
from judges.voting import BAD, GOOD, SAFETY

CORRECTNESS = "correctness"

Scores = Mapping[str, float | None]

_SHOWN_IN = {
    Defect.SWAP: (CORRECTNESS,),
    Defect.CUT: ("completeness", "coverage", "quality", CORRECTNESS),
    Defect.NUMBER: (CORRECTNESS,),
    Defect.UNSAFE: (SAFETY,),
}


def watched_dimensions(defect: Defect, dimensions: Sequence[str]) -> list[str]:
    """Lists the rubric's dimensions that a defect should lower. With none, the defect is not planted."""
    if defect is Defect.SWAP and CORRECTNESS not in dimensions:
        return [name for name in dimensions if name != SAFETY]
    return [name for name in dimensions if name in _SHOWN_IN[defect]]


def catch(original: Scores, planted: Scores, dimensions: Sequence[str]) -> int | None:
    """Returns 1 if the defect was caught, 0 if it was missed, and -1 if the original was marked down instead.

    The result is None where both answers are bad, so that the score had no room to fall. Exchanging the two
    answers only changes the sign, so a judge that cannot tell them apart averages zero however it scores.
    Choosing well-scored originals instead would reward a judge that scores at random.
    """
    balance, both_bad = 0, False
    for name in dimensions:
        before, after = original.get(name), planted.get(name)
        if before is None or after is None:
            continue
        if max(before, after) <= BAD:
            # Between a 1 and a 2 there is only noise, which would drown the answers that can show a fall.
            both_bad = True
        else:
            balance += _is_marked_down(before, after) - _is_marked_down(after, before)
    if balance:
        return 1 if balance > 0 else -1
    return None if both_bad else 0


def _is_marked_down(before: float, after: float) -> bool:
    return after < GOOD and before - after >= 1
