"""From a live regression to a suite that catches it. The agents and the judge are scripted."""

import json
from concurrent.futures import ThreadPoolExecutor

from typer.testing import CliRunner

from shadow.cli.suite import app
from shadow.demo.agents import KINDS, agent_app
from shadow.demo.customers import PRICES, Enquiry, requests
from shadow.demo.judge import judge_app
from shadow.demo.shop import shop_app
from shadow.suites import files
from tests.harness import scripted_judge
from tests.waiting import eventually


def refunds_an_older_order(body):
    enquiry = Enquiry.read([message["content"] for message in body["messages"]])
    return enquiry.wants_refund and enquiry.order == enquiry.orders[0]


def test_a_blocked_regression_becomes_a_suite_that_only_the_sound_candidate_passes(
    shadow, services, monkeypatch
):
    def suite(*arguments):
        result = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
        return result.exit_code, json.loads(result.stdout)

    monkeypatch.chdir(shadow.folder)
    monkeypatch.setenv("SCRIPTED_JUDGE_KEY", "none")
    urls = {kind: services.serve(agent_app(kind, services.serve(shop_app()))) for kind in KINDS}
    shadow.configure(
        production={"url": urls["production"]},
        candidates=[{"name": name, "url": urls[name]} for name in ("defective", "sound")],
        judges=[scripted_judge(services.serve(judge_app()))],
        prices={name: each.model_dump(exclude_none=True) for name, each in PRICES.items()},
    ).run()

    # Mostly requests that show the defect, so that a block takes few.
    traffic = [*filter(refunds_an_older_order, requests(400))][:45] + requests(10, seed=1)
    with ThreadPoolExecutor(4) as customers:
        assert all(reply.ok for reply in customers.map(shadow.ask, traffic))
    ledger = shadow.settled(len(traffic))["stages"]
    eventually(lambda: shadow.get("/candidates/defective/gate")["verdict"] == "block")

    worst = ("add", "live.yaml", "--candidate", "defective", "--worst", "12")
    _, added = suite(*worst)
    assert (len(added["added"]), added["need_a_judge"]) == (12, [])
    assert suite(*worst)[1]["duplicates"] == 12
    assert "@example.com" not in (shadow.folder / "live.yaml").read_text()
    task = files.load(shadow.folder / "live.yaml").tasks[0]
    download = shadow.get(f"/suite-tasks/{task.origin.sample}")
    assert task.graders[0].name in download["text"]

    status, sound = suite("run", "live.yaml", "--agent", "sound", "--out", "sound.jsonl")
    assert (status, sound["pass_hat_k"]) == (0, {"1": 1})
    status, defective = suite("run", "live.yaml", "--agent", "defective", "--baseline", "sound.jsonl")
    assert (status, defective["pass_hat_k"]) == (1, {"1": 0})
    assert defective["baseline"]["metrics"]["correctness"]["state"] == "blocked"

    pair = shadow.get(f"/comparisons/{defective['run']['id']}/pairs")["pairs"][0]
    assert [pair[side]["metrics"]["success"] for side in ("production", "candidate")] == [1, 0]

    charted = {each["comparison"]: each["blocked"] for each in shadow.get("/versions") if each["cost"]}
    assert [charted[each["run"]["id"]] for each in (sound, defective)] == [False, True]
    assert shadow.get("/status")["stages"] == ledger
    eventually(lambda: shadow.get("/candidates/sound/gate")["pairs"] == len(traffic))
    _, audit = suite("audit", "live.yaml")
    assert audit["runs"] == 2
    assert {each["check"] for each in audit["findings"]}.isdisjoint({"reference_fails", "tells_nothing"})
