"""What is paged, and what is not, where one trouble or one user could pass for another."""

import time
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from loadtest.simulate.pages import production
from shadow.alerts import lifecycle
from shadow.alerts.incident import Scope, Signal
from shadow.alerts.monitor import DriftMonitor
from shadow.alerts.monitors import DriftMonitors
from shadow.config import Config
from shadow.config.alerts import AlertSettings
from stats.settings import DriftSettings, GateSettings
from stats.store.client import open_store
from stats.store.rows import FeedbackRow, SampleRow, moment

NOW = datetime.now(UTC)


@pytest.fixture
async def store(tmp_path):
    async with open_store(Config().store, tmp_path) as store:
        yield store


@pytest.mark.parametrize(
    ("first", "second", "pages"),
    [
        ("latency", "correctness", 2),
        ("error", "hard_fail", 2),
        ("correctness", "latency", 1),
        ("safety", "quality", 1),
    ],
)
def test_bad_answers_are_paged_even_during_an_incident_about_something_else(first, second, pages):
    incidents = []
    for metric in (first, second):
        signal = Signal(kind="drift", metric=metric, since=NOW, fired_at=NOW, severity="critical", summary="")
        incidents = lifecycle.raise_signals(incidents, Scope("production"), [signal], NOW, AlertSettings())
    assert len(incidents) == pages


@pytest.mark.parametrize(("session_of", "pages"), [(lambda number: "one user", False), (str, True)])
async def test_one_users_many_thumbs_count_once(store, session_of, pages):
    began = NOW.timestamp() - 1000
    ups = [FeedbackRow(f"unsampled-{number}", moment(began + number), True) for number in range(100)]
    times = [moment(began + 200 + number) for number in range(60)]
    downs = [FeedbackRow(f"key-{number}", at, False) for number, at in enumerate(times)]
    samples = [
        SampleRow(at, str(number), session=session_of(number), keys=(f"key-{number}",))
        for number, at in enumerate(times)
    ]
    await store.insert([*ups, *downs, *samples])
    _, thumbs = await DriftMonitors(store).advance(Config(drift={"warm_up_units": 100}), (), [], NOW, NOW)
    assert bool(thumbs.signals) == pages


async def test_drift_is_still_watched_after_a_clock_ran_fast(store):
    now = time.time()
    traffic = production(correctness=np.repeat([5.0, 1], [100, 50]))
    traffic = replace(traffic, captured_at=now - 200 + traffic.captured_at)

    async def read(since, until, limit):
        return traffic.take(
            (traffic.captured_at >= since.timestamp()) & (traffic.captured_at < until.timestamp())
        )

    monitor = await DriftMonitor.resume(store, "production:1", Scope("production"), 0)
    monitor.watch = replace(monitor.watch, cursor=now + 3600)
    for until in (now - 201, now):
        await monitor.feed(
            read, moment(until), moment(now), DriftSettings(warm_up_units=100), GateSettings(), 1
        )
    assert [signal.metric for signal in monitor.signals] == ["correctness"]
