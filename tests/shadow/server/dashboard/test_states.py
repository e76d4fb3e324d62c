"""The pages of installations that are new, locked, monitoring only, or hold a suite's run."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import requests
from playwright.sync_api import expect

from judges.scorecard import Scorecard
from judges.transcript import Answer, Task, Turn
from shadow.alerts.incident import INCIDENTS, Incident
from shadow.config import Config
from shadow.gate.comparisons import define_comparison
from shadow.server.guard import Access, Guard
from shadow.storage.transcripts import Transcript
from shadow.suites.stored import StoredTrial
from stats.store.settings import StoreSettings
from tests.shadow.server.dashboard.world import config_for, fill

EMPTY = {
    "/": "shadow run",
    "/samples": "Nothing is stored yet",
    "/trends": "No answer has been scored",
    "/incidents": "Nothing has fired",
    "/review?by=Ana": "Nothing is waiting for you",
    "/judges": "Start reviewing",
    "/suites": "No suite has run",
}


def test_a_new_installation_says_what_to_do_next_on_every_page(new_site, page, tmp_path):
    with new_site(Config(data_dir=tmp_path)) as site:
        for path, words in EMPTY.items():
            page.goto(site.at(path))
            assert words in page.inner_text("main")


def test_production_alone_can_be_browsed_and_reviewed_against_its_baseline(new_site, page, tmp_path):
    config = config_for(tmp_path)
    config = config.model_copy(update={"drift": config.drift.model_copy(update={"warm_up_units": 20})})
    with new_site(config) as site:
        site.run(fill(site.backend, 60))
        page.goto(site.url)
        page.get_by_role("link", name="samples", exact=True).click()
        page.get_by_role("link", name="order A000059").click()
        expect(page.get_by_text("Checked the amount")).to_be_visible()
        assert site.get("/review", by="Ana")["item"]
        site.run(site.backend.alerts.check(datetime.now(UTC)))
        pinned = [
            each["mean"]
            for each in site.get("/baseline")["metrics"]
            if each["metric"] in config.build_panel().dimensions
        ]
        page.goto(site.at("/trends"))
        assert f"Baseline of the mean, {sum(pinned) / 6:.2f}" in page.inner_text("main")


def test_a_suites_trial_without_a_baseline_shows_its_one_side(new_site, page, tmp_path):
    config = config_for(tmp_path, "next")
    run = replace(
        define_comparison(config, config.build_panel(), config.candidates[0], ""), id="run", suite="smoke"
    )
    task = Task((Turn("user", "Add 2 and 2."),))
    trial = StoredTrial("trial", {}, Transcript(task, Answer("Four.", cost=0.01), Scorecard(success=True)))
    with new_site(config) as site:
        site.run(site.backend.store.insert([run.row(), *trial.rows("run", datetime.now(UTC))]))
        assert site.get("/review", by="Ana")["item"]["answer"]["text"] == "Four."
        assert site.get("/review", by="Ana", skip=1)["item"] is None
        page.goto(site.at("/pairs/run/trial"))
        assert "Four." in page.inner_text("main")
        assert "Production" not in page.inner_text("main")
        assert "/suites/run" in requests.get(site.at("/api/v1/comparisons/run/gate")).json()["error"]
        for path in ("/comparisons/run/pairs", "/trends"):
            assert page.goto(site.at(path)).ok
        assert page.locator(".plot .dot").count() == 1


def test_a_suites_run_leads_to_its_failed_trial(new_site, page, shadow):
    graders = [{"type": "pattern", "pattern": "four"}]
    tasks = [{"id": word, "input": word, "graders": graders} for word in ("four", "five")]
    (shadow.folder / "sums.yaml").write_text(
        json.dumps({"agent": {"command": ["cat"]}, "trials": 2, "tasks": tasks})
    )
    with new_site(config_for(shadow.folder)) as site:
        shadow.configure(server={"listen": site.url.removeprefix("http://")})
        assert shadow.command("suite", "run", "sums.yaml").returncode == 1
        page.goto(site.at("/suites"))
        page.get_by_role("link", name="on sums").click()
        assert "Block" in page.inner_text("h1")
        assert page.locator("td a").all_inner_texts() == ["failed", "failed", "passed", "passed"]
        page.locator("td a").nth(1).click()
        assert "five" in page.inner_text("main")


def test_a_person_signs_in_from_a_link_approves_a_block_and_signs_out(new_site, page, tmp_path):
    with new_site(config_for(tmp_path, "defective"), Guard({Access.FULL: "main-secret"})) as site:
        site.sides = site.run(fill(site.backend, 150))
        page.goto(site.at("/comparisons/{defective}"))
        page.get_by_label("Token").fill("main-secret")
        page.keyboard.press("Enter")
        page.get_by_text("Accept this block").click()
        page.get_by_label("Your name").fill("Ana")
        page.get_by_label("Why it is acceptable").fill("It is much cheaper.")
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_text("Approved by Ana")).to_be_visible()
        assert site.run(site.backend.gates.report("defective")).metrics["correctness"].state == "approved"
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
    # Chromium logs the status of the sign-in page.
    page.errors = [error for error in page.errors if "401" not in error]


def test_the_pages_queries_also_run_through_a_clickhouse_servers_interface(new_site, store_url, tmp_path):
    config = config_for(tmp_path, "sound").model_copy(update={"store": StoreSettings(url=store_url)})
    with new_site(config) as site:
        site.sides = site.run(fill(site.backend, 10))
        paths = ("/comparisons/{sound}", "/samples?text=tent", "/pairs/{sound}/s0004", "/incidents/fall")
        assert [path for path in (*EMPTY, *paths) if not requests.get(site.at(path)).ok] == []
        assert site.post("/forget", key="s0004").json()["samples"] == 1
        assert "expired or was forgotten" in requests.get(site.at("/pairs/{sound}/s0004")).text


def test_the_overview_leads_with_the_gravest_incident(new_site, tmp_path):
    with new_site(config_for(tmp_path)) as site:
        for severity in ("error", "critical", "warning"):
            when = dict.fromkeys(("since", "fired_at"), datetime.now(UTC))
            incident = Incident(
                id=severity, title="", severity=severity, about="production", moved=(), **when
            )
            site.run(INCIDENTS.append(site.backend.store, incident.id, incident))
        shown = [each["severity"] for each in site.get("/overview")["incidents"]]
    assert shown == ["critical", "error", "warning"]
