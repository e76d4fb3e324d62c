"""The one number that the search raises and the final test compares. It is fixed before either begins."""

from statistics import fmean

from shadow.core.metrics import BEST, WORST, measure, soundness
from shadow.core.skips import Skip
from shadow.storage.transcripts import Transcript

# A scored answer, or why there is none.
Attempt = Transcript | Skip


def merit(attempt: Attempt, focus: str | None = None) -> float | None:
    """Sums an answer up from 0 to 1, or returns None if there is no answer or something left it unscored.

    It is the mean of the judges' scores and the graders' partial credit. A failed grader makes it 0, and an
    issue in the `focus` category halves it.
    """
    if isinstance(attempt, Skip):
        return None
    scorecard = attempt.scorecard
    metrics = measure(attempt.answer, scorecard)
    quality = soundness(metrics)
    if quality == WORST:
        return 0.0
    judges_abstained = bool(scorecard.scores) and "score" not in metrics
    if judges_abstained or any(grade.credit is None for grade in scorecard.grades):
        return None
    parts = [] if quality is None else [(quality - WORST) / (BEST - WORST)]
    if scorecard.credit is not None:
        parts.append(scorecard.credit)
    # With no part, nothing objects to the answer: only graders that forbid something apply to it, if any.
    value = fmean(parts or [1.0])
    return value / 2 if focus in scorecard.categories else value
