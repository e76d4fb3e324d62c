"""The judges page, for scripted judges that miss planted defects and give every answer the same score."""

from dataclasses import replace
from datetime import UTC, datetime

from judges import Judgement, JudgeSettings, PanelSettings, Scorecard, Usage
from judges.calibration import Item, Label, resolve
from judges.calibration.report import calibrate, warnings_on
from shadow.labels.judge_quality import agreement_with_people, calibration_warnings
from shadow.storage.probes import PROBES
from shadow.suites.stored import RUNS
from shadow.suites.summary import summarise
from stats import Probe
from tests.shadow.server.dashboard.world import JUDGES, config_for
from tests.shadow.suites.test_summary import made, tasks


def test_the_page_shows_what_each_judge_caught_and_what_suites_cost(new_site, page, tmp_path):
    config = config_for(tmp_path).model_copy(update={"panel": PanelSettings(probes=True)})
    with new_site(config) as site:
        store, panel = site.backend.store, site.backend.panel
        for at in range(10):
            for kind, catch in (("swap", 1), ("number", 0)):
                probe = Probe(kind, catch, dict.fromkeys(JUDGES, bool(catch)), at=at, setup=panel.setup)
                site.run(PROBES.append(store, panel.fingerprint, probe))
        run = made(tasks(1))
        header = replace(run.header, started_at=datetime.now(UTC))
        run = replace(run, header=header, judge_usage={JUDGES[0]: Usage(37, 4000, 1.25)})
        site.run(RUNS.append(store, header.id, summarise(run, None, config.gate)))
        page.goto(site.at("/judges"))
        shown = " ".join(page.inner_text("main").split())
    assert "number missed 0 of 10 0 of 10 0 of 10" in shown
    assert "cut untested" in shown
    assert "probes_missed The judges let planted defects through: number" in shown
    assert f"{JUDGES[0]} in suites 37" in shown


def test_a_judge_that_gives_one_score_to_everything_gets_a_warning():
    fives = {"correctness": 5}
    card = Scorecard(fives, (Judgement("kind", fives),))
    items = [
        Item(resolve([Label("answer", "script", {"correctness": score})]), card)
        for score in (1, 2, 3, 4, 5) * 4
    ]
    judges = [JudgeSettings(name=name, model=f"openai/{name}") for name in ("kind", "absent")]
    rows = agreement_with_people(items, "correctness", judges)
    warnings = calibration_warnings(items, ["correctness"], rows, judges)
    assert warnings[-1].startswith("No weights were fitted for correctness")
    assert warnings[-1] == calibrate(items, judges, ["correctness"]).warnings[-1]
    assert not any("No weights" in warning for warning in warnings_on(items * 3, ["correctness"], judges[:1]))
    assert "Judge kind has no correlation with people on correctness" in warnings[1]
    assert any(warning.startswith("Only one person labelled 20") for warning in warnings)
