"""Versions on Trends, as a browser draws them, and what a restart leaves of them and of an export."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations

from typer.testing import CliRunner

from shadow import cli
from shadow.gate.comparisons import define_comparison
from shadow.gate.versions import Version
from shadow.reports.version_chart import chart
from stats.pareto import Change
from stats.store import HeartbeatRow, PairRow, moment
from tests.shadow.server.dashboard.world import config_for, fill

NAMES = [f"support-agent-with-the-rewritten-refund-prompt-{number}" for number in range(11)]
_BOXES = "tags => tags.map(tag => tag.getBoundingClientRect().toJSON())"


def overlap(one, other):
    is_beside = one["right"] <= other["left"] or other["right"] <= one["left"]
    return not (is_beside or one["bottom"] <= other["top"] or other["bottom"] <= one["top"])


async def fill_with_twins(backend):
    now, same = time.time(), {"score": 4.0, "error": 0.0, "cost": 0.01, "latency": 1.0}
    first = define_comparison(backend.config, backend.panel, backend.config.candidates[0], "v1")
    rows = [HeartbeatRow("boot", 0, 1, "proxy", moment(now), moment(now), production_version="v1")]
    rows += [replace(first, id=name, candidate=name, version=name).row() for name in NAMES]
    for name in NAMES:
        for number in range(40):
            at = moment(now - 100 + number)
            rows.append(PairRow(name, at, f"s{number}", production_metrics=same, candidate_metrics=same))
    await backend.store.insert(rows)


def test_twins_on_one_spot_keep_their_whole_names_and_tags_that_do_not_overlap(new_site, page, tmp_path):
    with new_site(config_for(tmp_path, "twin")) as site:
        site.run(fill_with_twins(site.backend))
        page.goto(site.at("/trends"))
    assert sorted(page.locator(".versions th a").all_inner_texts()) == sorted(NAMES)
    rows = page.inner_text(".versions tbody")
    assert (rows.count("40 units scored"), rows.count("frontier")) == (len(NAMES), len(NAMES) + 1)
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        tags = page.locator(".plot .tag").evaluate_all(_BOXES)
        assert len(tags) == len(NAMES) + 1
        assert not any(overlap(*two) for two in combinations(tags, 2))
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_no_tick_is_below_a_cost_of_nothing():
    changes = {"cost": Change(28.45, (26.7, 30.2), 40), "quality": Change(0, (0, 0), 40)}
    dear = Version("dear", "panel", "c1", 40, 5, 1, 1, changes=changes)
    assert min(chart([dear]).x.ticks) == 0


def test_a_restart_takes_the_discarded_pairs_out_of_trends_and_the_export(new_site, tmp_path, monkeypatch):
    def exported(*flags):
        # Playwright's event loop may be running on this thread, and the command starts its own.
        with ThreadPoolExecutor() as pool:
            words = ["export", "--no-text", *flags]
            result = pool.submit(CliRunner().invoke, cli.build(only="export"), words).result()
        assert result.exit_code == 0, result.output
        return len(result.stdout.splitlines())

    monkeypatch.chdir(tmp_path)
    with new_site(config_for(tmp_path, "defective")) as site:
        monkeypatch.setenv("SHADOW_SERVER__LISTEN", site.url.removeprefix("http://"))
        site.run(fill(site.backend, 10))
        assert (exported(), len(site.get("/trends")["versions"])) == (10, 2)
        assert site.post("/candidates/defective/restart", by="Ana", reason="Fixed.").ok
        assert (exported(), site.get("/trends")["versions"]) == (0, [])
        assert exported("--discarded") == 10
