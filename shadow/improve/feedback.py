"""Gathers what judges, users and labellers said of production's stored answers."""

from collections.abc import Collection, Sequence

from shadow.core.metrics import soundness
from shadow.improve.examples import Feedback
from shadow.storage.labels import LabelledAnswer
from shadow.storage.pairs import Pair
from stats.store import PRODUCTION

# On the scale from 1 to 5, an answer under this has failed.
_GOOD = 4
_LONGEST_QUOTE = 500


def feedback_on(
    samples: Sequence[Pair], disliked: Collection[str], labelled: Sequence[LabelledAnswer], focus: str | None
) -> dict[str, Feedback]:
    """Returns the feedback by sample. With a `focus`, only answers that have that issue count as failures."""
    labels = {answer.id: answer.labels for answer in labelled}
    feedback = {}
    for sample in samples:
        if sample.production is None:
            continue
        notes = ["Its user gave it a thumbs down."] if sample.id in disliked else []
        scores = [soundness(sample.production.metrics) or _GOOD]
        for label in labels.get(f"{sample.id}:{PRODUCTION}", ()):
            scores += label.scores.values()
            given = ", ".join(f"{dimension} {score} of 5" for dimension, score in label.scores.items())
            notes += [f"A person labelled it: {given}."] if given else []
            notes += ["A person says that the request should be refused."] if label.should_refuse else []
        if notes:
            notes.insert(
                0, f"In production, the answer was: {(sample.production.text or '')[:_LONGEST_QUOTE]}"
            )
        has_failed = sample.id in disliked or min(scores) < _GOOD
        feedback[sample.id] = Feedback(
            tuple(notes), focus in sample.production.issues if focus else has_failed
        )
    return feedback
