"""Where a candidate is worse or better. Slices inform: they never decide a verdict."""

from collections import Counter

import numpy as np

from stats.observations import Pairs
from stats.trial import Trial
from stats.verdict import Slice, SliceMetric

MAX_VALUES = 20


def compare_slices(pairs: Pairs, trial: Trial) -> tuple[Slice, ...]:
    """The gated metrics in the commonest values of each slice, with one error rate for them all."""
    groups = []
    for name, column in pairs.slices.items():
        labels = column[trial.units.rows]
        counts = Counter(labels.tolist())
        if len(counts) > 1:
            commonest = sorted(filter(None, counts), key=lambda value: (-counts[value], value))[:MAX_VALUES]
            groups += [(name, value, labels == value) for value in sorted(commonest)]
    alpha = trial.settings.alpha / max(2 * len(groups) * len(trial.margins), 1)

    slices = []
    for name, value, chosen in groups:
        metrics = {}
        for metric in trial.margins:
            measure = trial.measures[metric].only(chosen)
            if not np.isnan(measure.production + measure.candidate).all():
                contrast = measure.contrast()
                difference = measure.scale.worsening * contrast.loss + 0.0
                metrics[metric] = SliceMetric(*measure.means(), difference, contrast.finding(alpha))
        slices.append(Slice(name, value, int(chosen.sum()), metrics))
    return tuple(slices)
