"""Each metric's baseline or warm-up, and how soon a drop in it would be paged."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from shadow.alerts.baselines import MetricBaseline
from stats import DriftSettings, Watch, baseline, expected_delay, pin, scale_of

_USUAL_DROPS = {"score": 0.3, "rate": 0.05, "amount": 1.0}
_UNITS_TO_EXTRAPOLATE = 20


def detection_forecast(
    watch: Watch, settings: DriftSettings, drops: Mapping[str, float], lag: float
) -> Iterator[MetricBaseline]:
    """Yields each metric's baseline, with how long a drop in it would take to page.

    `drops` is keyed by metric, or by kind of scale. `lag` is how many seconds the results are behind.
    """
    extrapolated = _extrapolated(watch, settings)
    for metric in (*watch.baselines, *watch.warming):
        scale = scale_of(metric)
        drop = drops.get(metric) or drops.get(scale.kind) or _USUAL_DROPS[scale.kind]
        delay = expected_delay(extrapolated, metric, drop)
        means = {
            slice_label: float(baseline.badness(np.array(slice_baseline.mean), scale))
            for slice_label, slice_baseline in watch.baselines.get(metric, {}).items()
        }
        yield MetricBaseline(
            metric,
            pinned=metric in watch.baselines,
            units=watch.warm_up.get(metric, settings.warm_up_units),
            mean=means.pop(baseline.EVERYWHERE, None),
            slices=means,
            drop=drop,
            delay_units=delay,
            delay_seconds=delay and delay / watch.units_per_second + lag,
        )


def _extrapolated(watch: Watch, settings: DriftSettings) -> Watch:
    """Returns the watch as it will be if the rest of each warm-up is like its beginning."""
    baselines = dict(watch.baselines)
    metrics = len(watch.baselines) + len(watch.warming)
    for metric, units in watch.warm_up.items():
        if units >= _UNITS_TO_EXTRAPOLATE:
            growth = max(settings.warm_up_units / units, 1)
            tally = {}
            for slice_label, moments in watch.warming[metric].items():
                final_units = round(moments.units * growth)
                tally[slice_label] = baseline.Moments(
                    final_units, moments.total * growth, moments.squares * growth
                )
            pinned = pin(metric, tally, metrics, settings)
            if pinned:
                baselines[metric] = pinned
    return replace(watch, baselines=baselines)
