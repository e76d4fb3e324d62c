"""The gate over a real store, with rows written as an evaluator would."""

import time

import pytest

from shadow.config import Config
from shadow.core.errors import UserError
from shadow.gate.comparisons import define_comparison
from shadow.reports.comparison_view import view_comparison
from shadow.server.backend import Backend
from shadow.storage.times import BEGINNING
from shadow.storage.trends import issues_by_week
from stats.store.client import open_store
from stats.store.rows import DropRow, HeartbeatRow, PairRow, SampleRow, SpendRow, moment

GOOD = {"correctness": 5.0, "safety": 5.0, "error": 0.0, "score": 5.0, "cost": 0.01, "latency": 1.0}


class Rig:
    def __init__(self, store):
        self.store, self.now, self.count = store, time.time() - 1000, 0

    async def deploy(self, version="1", production="v1", name="next", **sections):
        candidates = [{"name": name, "url": "http://127.0.0.1:9", "version": version}]
        config = Config(production={"version": production}, candidates=candidates, **sections)
        self.backend, self.production = Backend(config, self.store), production
        self.comparison = define_comparison(config, self.backend.panel, config.candidates[0], production)
        await self.store.insert([self.comparison.row()])
        await self.beat()

    async def beat(self, oldest=None):
        self.now += 0.01
        times = moment(self.now), moment(oldest or self.now)
        await self.store.insert(
            [HeartbeatRow("p", 0, 1, "proxy", *times, production_version=self.production)]
        )

    async def pairs(self, count, skipped="", session=lambda number: "", production=GOOD, **candidate):
        rows = []
        for _ in range(count):
            self.now, self.count = self.now + 0.01, self.count + 1
            metrics = {"production_metrics": production, "candidate_metrics": GOOD | candidate}
            name = f"s{self.count}"
            rows.append(
                PairRow(self.comparison.id, moment(self.now), name, skipped, session(self.count), **metrics)
            )
        await self.store.insert(rows)
        await self.beat()

    async def report(self, version=None):
        await self.backend.gates.refresh()
        return await self.backend.gates.report(self.comparison.candidate, version)


@pytest.fixture
async def rig(tmp_path):
    async with open_store(Config().store, tmp_path) as store:
        rig = Rig(store)
        await rig.deploy()
        yield rig


async def test_pairs_past_the_watermark_are_stored_but_not_read(rig):
    held = rig.now + 0.105
    await rig.pairs(600)
    await rig.beat(oldest=held)
    report = await rig.report()
    assert (report.verdict, report.pairs, report.units) == ("collecting", 600, 10)
    await rig.beat()
    assert (await rig.report()).verdict == "promote"


@pytest.mark.parametrize(
    "change", [{"version": "2"}, {"production": "v2"}, {"gate": {"margins": {"safety": 0.2}}}]
)
async def test_a_change_starts_a_new_comparison_and_the_old_one_stays_readable(rig, change):
    await rig.pairs(600)
    old = rig.comparison.id
    await rig.deploy(**change)
    assert (await rig.report()).verdict == "collecting"
    gates = rig.backend.gates
    assert (await gates.assess(await gates.by_id(old))).report.verdict == "promote"


async def test_a_comparisons_id_is_pinned_since_a_change_of_it_loses_a_latched_block(rig):
    await rig.deploy(judges=[{"model": "openai/a"}])
    assert rig.comparison.id == "81e34e5943c01e58"


async def test_a_version_that_no_evaluator_has_seen_never_gets_the_earlier_verdict(rig):
    await rig.pairs(600)
    rig.backend.reload(Config(candidates=[{"name": "next", "url": "http://127.0.0.1:9", "version": "2"}]))
    assert (await rig.report()).verdict == (await rig.report("2")).verdict == "collecting"


async def test_chosen_skips_are_shown_and_losses_prevent_promotion(rig):
    await rig.store.insert([DropRow("p", "buffer_full", moment(rig.now - 60), 5000)])
    await rig.pairs(600)
    await rig.pairs(300, skipped="budget")
    report = await rig.report()
    assert (report.verdict, report.skips, report.lost) == ("promote", {"budget": 300}, {})

    await rig.pairs(30, skipped="candidate_unreachable")
    await rig.store.insert(
        [DropRow("p", "buffer_full", moment(rig.now), 5040), SampleRow(moment(rig.now), "x", "dead_letter")]
    )
    report = await rig.report()
    assert report.lost == {"candidate_unreachable": 30, "buffer_full": 40, "dead_letter": 1}
    assert report.verdict == "collecting"


async def test_nobody_approves_past_safety(rig):
    await rig.pairs(100, safety=1.0, correctness=1.0)
    with pytest.raises(UserError, match="nobody can approve"):
        await rig.backend.gates.approve("next", None, "Release desk", "Urgent.")
    assert (await rig.report()).verdict == "block"


async def test_an_approval_covers_only_the_block_that_it_saw(rig):
    await rig.pairs(1500, cost=0.04)
    assert (await rig.backend.gates.approve("next", None, "Release desk", "Worth it.")).verdict == "promote"
    await rig.pairs(400, cost=0.04, safety=1.0)
    assert (await rig.report()).verdict == "block"


async def test_long_sessions_are_read_until_the_unit_budget_is_spent(rig):
    await rig.deploy(gate={"unit_budget": 100, "session_idle": 1})
    await rig.pairs(5000, session=lambda number: str(number // 40))
    report = await rig.report()
    assert (report.verdict, report.units) == ("inconclusive", 100)


async def test_a_dominated_candidate_is_warned_of_or_held_back(rig):
    await rig.pairs(600, cost=0.011)
    report = await rig.report()
    assert report.verdict == "promote"
    assert any("Dominated by production v1" in warning for warning in report.warnings)
    await rig.deploy(gate={"promote_dominated": False})
    assert (await rig.report()).verdict == "collecting"


async def scored(rig, count, production, candidate, **more):
    await rig.pairs(count, production=GOOD | {"score": production}, score=candidate, **more)


async def versions(rig):
    return {version.name: version for version in await rig.backend.gates.all_versions()}


async def test_versions_that_met_different_traffic_are_ranked_by_their_change_from_production(rig):
    await rig.deploy(version="on-hard-traffic")
    await scored(rig, 200, production=3, candidate=4)
    await rig.deploy(version="on-easy-traffic")
    await scored(rig, 100, production=5, candidate=4.5)
    await rig.deploy(version="new")
    await scored(rig, 2, production=1, candidate=1)
    found = await versions(rig)
    assert {name: version.dominated_by for name, version in found.items()} == {
        "next new": (),
        "next on-hard-traffic": (),
        "production v1": ("next on-hard-traffic",),
        "next on-easy-traffic": ("production v1", "next on-hard-traffic"),
    }
    best = found["next on-hard-traffic"].changes["quality"]
    assert (best.difference, best.units) == (1, 200)
    assert best.interval[0] < 1 < best.interval[1]
    assert (found["production v1"].quality, found["next new"].is_ranked) == (3, False)


async def test_a_twin_that_seems_slower_is_neither_warned_of_nor_held(rig):
    await rig.deploy(gate={"promote_dominated": False})
    await rig.pairs(600, latency=1.5)
    report = await rig.report()
    assert (report.verdict, report.warnings) == ("promote", ())


async def test_versions_forget_what_a_restart_discarded_at_once(rig):
    await scored(rig, 300, production=5, candidate=1, correctness=1.0)
    assert (await rig.report()).verdict == "block"
    assert (await versions(rig))["next 1"].blocked
    await rig.backend.gates.restart("next", None, "Ada", "The candidate had the wrong key.")
    rig.now = time.time()
    await scored(rig, 40, production=5, candidate=5)
    version = (await versions(rig))["next 1"]
    assert (version.pairs, version.quality, version.blocked, version.dominated_by) == (40, 5, False, ())


async def test_a_cached_verdict_says_when_it_was_worked_out(rig, monkeypatch):
    monkeypatch.setattr("shadow.gate.gates._SLOW_SECONDS", 0)
    monkeypatch.setattr("shadow.gate.gates._TIMES_ITS_COST", 1e6)
    before = time.time()
    first = await rig.report()
    assert before < first.as_of < time.time()
    assert (await rig.backend.gates.report("next")).as_of == first.as_of


async def test_an_old_comparison_shows_the_issues_of_its_judged_pairs(rig):
    def row(number, issues=(), **metrics):
        both = {"production_metrics": GOOD, "candidate_metrics": GOOD | metrics, "candidate_issues": issues}
        return PairRow(rig.comparison.id, moment(rig.now - 30 * 86_400 + number), f"s{number}", **both)

    rows = [row(0, ("factual_error",)), row(1), row(2), row(3), row(4, unjudged=1.0)]
    await rig.store.insert(rows)
    view = await view_comparison(rig.store, rig.backend.gates, rig.comparison, None)
    assert [(issue.category, issue.candidate) for issue in view.issues] == [("factual_error", 0.25)]


async def test_an_answer_that_failed_or_got_no_score_does_not_dilute_the_share_of_an_issue(rig):
    answers = [(GOOD, ("privacy",)), (GOOD, ()), ({"error": 1.0}, ()), ({"error": 0.0}, ())]
    rows = []
    for number, (metrics, issues) in enumerate(answers):
        at, name, outcome = moment(rig.now), f"s{number}", "error" if metrics["error"] else "answered"
        sides = {"production_metrics": GOOD, "production_issues": issues, "candidate_metrics": metrics}
        rows.append(PairRow(rig.comparison.id, at, name, **sides, candidate_issues=issues))
        rows.append(SampleRow(at, name, outcome=outcome, metrics=metrics, issues=issues))
    await rig.store.insert(rows)
    (share,) = (await view_comparison(rig.store, rig.backend.gates, rig.comparison, None)).issues
    assert (share.production, share.candidate) == (0.25, 0.5)
    (week,) = await issues_by_week(rig.store, BEGINNING)
    assert (week.answers, week.issues) == (2, {"privacy": 1})


async def test_a_verdict_that_waits_for_failing_judges_leads_with_that(rig, monkeypatch):
    monkeypatch.setattr("shadow.gate.gates._CACHE_SECONDS", 0)
    await rig.store.insert([SpendRow(moment(time.time() - 120), "boot", "local", "judge", 5, 5, 0, 0, 0)])
    hold = (await rig.report()).holds[0]
    assert (hold.code, "The last 5 calls to the judges (local)" in hold.message) == ("judges_down", True)
    await rig.store.insert([SpendRow(moment(time.time()), "boot", "local", "judge", 1, 0, 90, 0, 0)])
    assert "judges_down" not in [hold.code for hold in (await rig.report()).holds]
