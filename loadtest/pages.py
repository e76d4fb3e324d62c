"""Times every page, and the gate and status routes, over a store of a million pairs and then ten million.

    python -m loadtest.pages [PAIRS ...]

"Cold" is the first request to a new server, which has worked out no verdict yet. The store's files stay in
the operating system's cache. Ratios are to a plain scan of one metric of every pair, in the same run. They
are of CPU time, the embedded engine's included, which other work on the machine disturbs far less.
"""

import asyncio
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import aiohttp
from clickhouse_connect.driver import Client

from shadow.alerts.incident import INCIDENTS, Example, Incident, Signal
from shadow.config import Config
from shadow.core.listening import listening
from shadow.gate.comparisons import define_comparison
from shadow.server.app import build_app
from shadow.server.backend import Backend
from shadow.server.guard import Guard
from shadow.storage.comparisons import Comparison
from stats.store.client import Store, open_store
from stats.store.engine import connector
from stats.store.migrate import migrate
from stats.store.rows import PRODUCTION, HeartbeatRow

TARGET_SECONDS, TARGET_PAIRS = 1.0, 1_000_000
SPAN = timedelta(days=28)
LABELS = 200
CHUNK = 500_000
ROUNDS = 3
SCAN = "SELECT count(), avg(candidate_metrics['score']) FROM pairs FINAL"
PATHS = (
    "/api/v1/candidates/next/gate",
    "/api/v1/status",
    "/",
    "/comparisons/{comparison}",
    "/comparisons/{comparison}?metric=cost",
    "/comparisons/{comparison}/report.md",
    "/comparisons/{comparison}/pairs",
    "/comparisons/{comparison}/pairs?order=worst",
    "/comparisons/{comparison}/pairs?order=worst&metric=cost",
    "/comparisons/{comparison}/pairs?order=ranked&metric=correctness&slice=context=long&at_most=4",
    "/comparisons/{comparison}/pairs?skipped=candidate_unreachable",
    "/comparisons/{comparison}/pairs?slice=context=long&score=3&category=unclear",
    "/comparisons/{comparison}/pairs?text=nowhere",
    "/comparisons/{comparison}/pairs?text=refund&order=worst",
    "/pairs/{comparison}/{sample}",
    "/samples",
    "/samples?order=worst&metric=latency",
    "/samples/{sample}",
    "/trends",
    "/incidents",
    "/incidents/scripted",
    "/review?by=someone",
    "/judges",
)


def config_in(folder: Path) -> tuple[Config, Comparison]:
    config = Config.model_validate(
        {
            "data_dir": folder,
            "production": {"url": "http://127.0.0.1:1", "version": "v1"},
            "candidates": [{"name": "next", "url": "http://127.0.0.1:1"}],
            "judges": [{"model": f"openai/{n}", "name": n, "scripted": True} for n in ("first", "second")],
        }
    )
    return config, define_comparison(config, config.build_panel(), config.candidates[0], "v1")


def fill(client: Client, comparison: Comparison, pairs: int) -> None:
    """In order of capture, as an evaluator would write them. Merges are left to the engine."""
    migrate(client)
    traffic, *inserts = Path(__file__).with_suffix(".sql").read_text().split(";\n")
    values = {
        "start": (datetime.now(UTC) - SPAN).timestamp(),
        "gap": SPAN.total_seconds() / pairs,
        "comparison": comparison.id,
        "panel": comparison.panel,
        "label_every": max(pairs // LABELS, 1),
    }
    for first in range(0, pairs, CHUNK):
        for insert in inserts:
            chunk = {"first": first, "count": min(CHUNK, pairs - first)}
            client.command(insert.replace("FROM traffic", f"FROM ({traffic})"), values | chunk)
    while client.command("SELECT count() FROM system.merges"):
        time.sleep(1)


async def add_state(store: Store, comparison: Comparison, examples: list[Example]) -> None:
    now = datetime.now(UTC)
    await store.insert(
        [comparison.row(), HeartbeatRow("boot", 0, 1, "proxy", now, now, production_version="v1")]
    )
    since, fired_at = now - timedelta(hours=12), now - timedelta(hours=9)
    signal = Signal(
        kind="drift", metric="correctness", since=since, fired_at=fired_at, severity="critical", summary=""
    )
    incident = Incident(
        id="scripted",
        title="Scripted",
        severity="critical",
        about="production",
        since=since,
        fired_at=fired_at,
        moved=(signal,),
        examples=tuple(examples),
    )
    await INCIDENTS.append(store, incident.id, incident)


async def cold_and_warm(config: Config, store: Store, path: str) -> list[float]:
    """Seconds and processor seconds when cold, then when warm: the medians over several servers."""
    rounds = []
    for _ in range(ROUNDS):
        app = build_app(Backend(config, store), Guard({}))
        async with listening(app, "127.0.0.1:0", "server") as url, aiohttp.ClientSession() as session:
            times = []
            for _ in ("cold", "warm"):
                began, used = time.perf_counter(), time.process_time()
                async with session.get(url + path, raise_for_status=True) as response:
                    await response.read()
                times += [time.perf_counter() - began, time.process_time() - used]
            rounds.append(times)
    return [median(each) for each in zip(*rounds, strict=True)]


def scan(client: Client) -> tuple[float, float]:
    began, used = time.perf_counter(), time.process_time()
    client.query(SCAN)
    return time.perf_counter() - began, time.process_time() - used


async def measure(config: Config, comparison: Comparison, pairs: int) -> float:
    """Prints a table, and gives its slowest time."""
    with connector(config.store, config.data_dir) as connect:
        client = connect()
        base, base_cpu = map(median, zip(*(scan(client) for _ in range(5)), strict=True))
        rows = client.query(f"SELECT id, captured_at FROM samples LIMIT 5 OFFSET {pairs // 2}").result_rows
        client.close()
    print(f"\n{pairs:,} pairs. A plain scan takes {base:.2f} s, and {base_cpu:.2f} s of CPU.\n")
    print("| route | cold, s | warm, s | cold CPU, s | cold CPU / scan |\n|---|--:|--:|--:|--:|")
    slowest = 0.0
    async with open_store(config.store, config.data_dir) as store:
        await add_state(store, comparison, [Example(sample, PRODUCTION, at) for sample, at in rows])
        for path in PATHS:
            cold, cpu, warm, _ = await cold_and_warm(
                config, store, path.format(comparison=comparison.id, sample=rows[0][0])
            )
            slowest = max(slowest, cold, warm)
            print(f"| `{path}` | {cold:.2f} | {warm:.2f} | {cpu:.2f} | {cpu / base_cpu:.1f} |", flush=True)
    return slowest


def main() -> None:
    missed = False
    for pairs in [int(each) for each in sys.argv[1:]] or [TARGET_PAIRS, 10 * TARGET_PAIRS]:
        with tempfile.TemporaryDirectory(prefix="shadow-pages-") as folder:
            config, comparison = config_in(Path(folder))
            with connector(config.store, config.data_dir) as connect:
                client = connect()
                fill(client, comparison, pairs)
                client.close()
            slowest = asyncio.run(measure(config, comparison, pairs))
        missed |= pairs <= TARGET_PAIRS and slowest >= TARGET_SECONDS
    if missed:
        sys.exit(f"A route took {TARGET_SECONDS:g} s or more with at most {TARGET_PAIRS:,} pairs.")


if __name__ == "__main__":
    main()
