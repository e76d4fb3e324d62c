"""Serves liveness, readiness, and the whole pipeline's Prometheus metrics as the store knows them."""

import time
from typing import get_args

from aiohttp import web
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    generate_latest,
)

from shadow.config.alerts import Severity
from shadow.gate import status
from shadow.server.backend import BACKEND, Backend
from shadow.server.guard import Access, requires
from stats import Decision

routes = web.RouteTableDef()


@routes.get("/healthz")
@requires(Access.OPEN)
async def alive(request: web.Request) -> web.StreamResponse:
    return web.Response(text="ok\n")


@routes.get("/readyz")
@requires(Access.OPEN)
async def ready(request: web.Request) -> web.StreamResponse:
    """Answer 200 if the store answers. Otherwise its StoreError becomes a 503."""
    await request.app[BACKEND].store.check()
    return web.Response(text="ok\n")


@routes.get("/metrics")
@requires(Access.READ)
async def metrics(request: web.Request) -> web.StreamResponse:
    registry = CollectorRegistry()
    backend = request.app[BACKEND]
    _add_ledger_metrics(registry, await status.read(backend.store, backend.config))
    await _add_verdict_metrics(registry, backend)
    await _add_alert_metrics(registry, backend)
    body = generate_latest(registry) + generate_latest(REGISTRY)
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


def _add_ledger_metrics(registry: CollectorRegistry, ledger: status.Status) -> None:
    def gauge(name: str, meaning: str, value: float | None) -> None:
        Gauge(f"shadow_{name}", meaning, registry=registry).set(float("nan") if value is None else value)

    stages = Counter("shadow_ledger_samples", "Samples that passed a stage.", ["stage"], registry=registry)
    for stage in status.Stages.__slots__:
        stages.labels(stage).inc(getattr(ledger.stages, stage))
    dropped = Counter("shadow_ledger_dropped", "Samples dropped anywhere.", ["reason"], registry=registry)
    for reason, count in ledger.dropped.items():
        dropped.labels(reason).inc(count)
    gauge(
        "backlog_seconds",
        "Age of the newest message that every partition has finished.",
        ledger.backlog_seconds,
    )
    gauge(
        "watermark_age_seconds",
        "Age of the watermark.",
        time.time() - ledger.watermark.timestamp() if ledger.watermark else None,
    )
    gauge("proxies", "Proxy processes that are sending heartbeats.", ledger.proxies)
    gauge(
        "spend_dollars",
        "Spent on judges and candidates today.",
        sum(spend.dollars for spend in ledger.spend_today),
    )
    gauge("budget_used_ratio", "Share of the tightest daily limit that is spent.", ledger.budget_used)


async def _add_verdict_metrics(registry: CollectorRegistry, backend: Backend) -> None:
    verdicts = Gauge(
        "shadow_verdict", "1 for the current verdict.", ["candidate", "verdict"], registry=registry
    )
    pairs = Gauge("shadow_pairs", "Pairs in the current comparison.", ["candidate"], registry=registry)
    for name in await backend.gates.current():
        report = await backend.gates.report(name)
        pairs.labels(name).set(report.pairs)
        for decision in Decision:
            verdicts.labels(name, decision).set(report.verdict is decision)


async def _add_alert_metrics(registry: CollectorRegistry, backend: Backend) -> None:
    severities = [incident.severity for incident in await backend.alerts.incidents() if incident.open]
    incidents = Gauge(
        "shadow_incidents_open", "Incidents that are not resolved.", ["severity"], registry=registry
    )
    for severity in get_args(Severity):
        incidents.labels(severity).set(severities.count(severity))
    failed = Counter(
        "shadow_deliveries_failed", "Attempts to page that failed.", ["receiver"], registry=registry
    )
    for receiver in backend.config.alerts.receivers:
        failed.labels(receiver.name).inc(backend.alerts.notifier.failed[receiver.name])
