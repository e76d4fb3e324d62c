"""Fixed limits on production, over a window that ends at the watermark."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from shadow.alerts.incident import Signal
from shadow.config.alerts import Rule
from shadow.core.errors import UserError
from shadow.core.metrics import MEASURED
from shadow.storage.metric_windows import summarise_window
from shadow.storage.times import BEGINNING
from stats import counted, duration, words
from stats.store import Store


def check(rules: Mapping[str, Rule], dimensions: Collection[str]) -> None:
    """Raises UserError for a rule on an unknown metric, because such a rule would never fire."""
    known = [*dimensions, *MEASURED]
    for name, rule in rules.items():
        if rule.enabled and rule.metric not in known:
            raise UserError(
                f"alerts.rules.{name}: no metric is named {rule.metric}. Known: {', '.join(known)}."
            )


async def broken(
    store: Store, rules: Mapping[str, Rule], watermark: datetime, firing: Collection[str]
) -> list[Signal]:
    """Returns a signal for each rule that is broken. `firing` names the rules that were broken already.

    A rule needs its minimum count to start firing but not to keep firing, since thin traffic is no recovery.
    """
    signals = []
    for name, rule in rules.items():
        if not rule.enabled:
            continue
        sign, limit = (1, rule.above) if rule.above is not None else (-1, rule.below or 0.0)
        since = max(watermark - timedelta(seconds=rule.window), BEGINNING)
        window = await summarise_window(store, rule.metric, rule.level, sign, limit, since, watermark)
        value = window.mean if rule.statistic == "mean" else window.percentile
        # In a short window p99 is the worst sample, and one sample is not a percentile.
        enough = window.count >= rule.min_count and (rule.statistic == "mean" or window.past > 1)
        if value is None or sign * (value - limit) <= 0 or not (enough or name in firing):
            continue
        signals.append(
            Signal(
                kind="rule",
                source=name,
                metric=rule.metric,
                expected=limit,
                observed=value,
                units=window.count,
                since=window.first,
                fired_at=watermark,
                severity=rule.severity,
                summary=_summary(rule, value, limit, window.count),
            )
        )
    return signals


def _summary(rule: Rule, value: float, limit: float, samples: int) -> str:
    return (
        f"{words.label(rule.metric)} ({rule.statistic}) is {words.figure(value, rule.metric)} "
        f"against a limit of {words.figure(limit, rule.metric)}, "
        f"over {counted(samples, 'sample')} in {duration(rule.window)}."
    )
