"""Checks the pipeline itself for silence, backlog, drops, failing judges and a spent budget."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from shadow.alerts.incident import Signal
from shadow.config import Config
from shadow.config.alerts import PipelineLimits
from shadow.core.skips import CHOSEN_SKIPS, Cause, SkipReason, cause_of
from shadow.gate.evidence import counted_since
from shadow.gate.losses import never_arrived, reconcile
from shadow.gate.watermark import Watermark
from shadow.storage.comparisons import Comparison
from shadow.storage.counts import count_recent_pairs, count_unscored
from shadow.storage.proxies import ProxyActivity, proxy_activity
from shadow.storage.spend import Spend, spend_since, today, total
from stats import counted, duration, words
from stats.store import Store


async def faults(
    store: Store, config: Config, mark: Watermark, now: datetime, awake: datetime, firing: Collection[Signal]
) -> list[Signal]:
    """Returns a signal for each fault in the pipeline. `firing` has those that were firing already.

    Time before `awake` does not count towards a new alarm, because this server or its store was off then.
    """
    limits = config.alerts.pipeline
    since = now - timedelta(seconds=limits.window)
    activity = await proxy_activity(store)
    firing_metrics = {signal.metric for signal in firing}
    signals = []
    for metric, start, end, limit, summary in _gaps(activity, mark, limits, now):
        counted_from = start if metric in firing_metrics else max(start, awake)
        if (end - counted_from).total_seconds() > limit:
            signals.append(_signal(metric, start, now, summary, limit, (end - start).total_seconds()))
    unreported = await reconcile(store, mark, config.server.proxy_expiry)
    counts = await never_arrived(store, unreported, since, now)
    counts.update(await count_unscored(store, since))
    lost = {reason: count for reason, count in counts.items() if reason and reason not in CHOSEN_SKIPS}
    signals += _losses(lost, counts[""], limits, now)
    failing = {signal.source for signal in firing if signal.metric == "judges"}
    signals += _failing_judges(await spend_since(store, since), limits, now, failing)
    used = total(await spend_since(store, today())).share_of(config.budget)
    if activity.used and used is not None and used >= 1:
        summary = (
            "Today's budget is spent, so nothing is scored until 00:00 UTC. Raise [budget], or sample less."
        )
        signals.append(_signal("budget", now, now, summary, 1, used))
    return signals


async def candidate_faults(
    store: Store, comparison: Comparison, limits: PipelineLimits, now: datetime
) -> list[Signal]:
    """Returns a signal if too many replays were lost through the candidate's own fault.

    It is only a warning, because production is still being watched.
    """
    since = max(now - timedelta(seconds=limits.window), await counted_since(store, comparison))
    rows = await count_recent_pairs(store, comparison.id, since)
    lost = {row.reason: row.count for row in rows if row.reason and cause_of(row.reason) is Cause.CANDIDATE}
    # Replays skipped as busy were only waiting for their turn, behind a backlog that Shadow caused.
    lost.pop(SkipReason.CANDIDATE_BUSY, None)
    kept = sum(row.count for row in rows if not row.reason)
    return [replace(signal, severity="warning") for signal in _losses(lost, kept, limits, now)]


def blindness(since: datetime, now: datetime) -> Signal:
    """Returns the signal that no check has finished since `since`."""
    summary = (
        f"No check has finished for {duration((now - since).total_seconds())}, most likely because the store "
        "is not answering. The server's log has the cause."
    )
    return _signal("store", since, now, summary)


def _gaps(
    activity: ProxyActivity, mark: Watermark, limits: PipelineLimits, now: datetime
) -> Iterator[tuple[str, datetime, datetime, float, str]]:
    """Yields (metric, start, end, limit, summary) for each span of time that must stay under a limit.

    Silence is measured on the queue's clock, which stops during a backlog, so a backlog is never taken for
    silence.
    """
    if not (mark.clock and activity.used):
        return

    def gap(start: datetime, end: datetime) -> str:
        return duration((end - start).total_seconds())

    clock, heard = mark.clock, activity.last_heartbeat
    summary = f"Results are {gap(clock, now)} behind. Check the evaluators, their judges and the queue."
    yield "backlog", clock, now, limits.backlog, summary
    # A backlog pages even after the proxies shut down: with no evaluator, their return would go unseen.
    if activity.stopped and not mark.proxies:
        return
    summary = f"No proxy has been heard from for {gap(heard, clock)}, and none shut down cleanly."
    yield "silence", heard, clock, limits.silence, summary
    last = activity.last_sample
    if mark.proxies and last:
        summary = f"Proxies have sampled nothing for {gap(last, clock)}. Is traffic going round them?"
        yield "no_traffic", last, clock, limits.no_traffic, summary


def _losses(lost: Mapping[str, int], kept: int, limits: PipelineLimits, now: datetime) -> Iterator[Signal]:
    lost_count = sum(lost.values())
    sample_count = lost_count + kept
    if sample_count < limits.min_count:
        return
    share = lost_count / sample_count
    if share > limits.lost_share:
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in Counter(lost).most_common(3))
        samples = counted(sample_count, "sample")
        summary = f"{words.percent(share)} of {samples} were lost in {duration(limits.window)}: {reasons}."
        yield _signal("drops", now - timedelta(seconds=limits.window), now, summary, limits.lost_share, share)


def _failing_judges(
    spends: Sequence[Spend], limits: PipelineLimits, now: datetime, already_failing: Collection[str]
) -> Iterator[Signal]:
    since, limit = now - timedelta(seconds=limits.window), limits.judge_failure_share
    for spend in spends:
        # A judge that stays down is called less and less, which is no recovery.
        min_count = 1 if spend.spender in already_failing else limits.min_count
        if spend.role == "judge" and spend.calls >= min_count and spend.failures > limit * spend.calls:
            summary = (
                f"The judge {spend.spender} failed {spend.failures:,} of {counted(spend.calls, 'call')}."
            )
            signal = _signal("judges", since, now, summary, limit, spend.failures / spend.calls)
            yield replace(signal, source=spend.spender)


def _signal(
    metric: str,
    since: datetime,
    now: datetime,
    summary: str,
    limit: float | None = None,
    observed: float | None = None,
) -> Signal:
    return Signal(
        kind="pipeline",
        metric=metric,
        expected=limit,
        observed=observed,
        since=since,
        fired_at=now,
        severity="error",
        summary=summary,
    )
