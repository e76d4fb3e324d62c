"""From a live weakness to a prompt that is promoted on later traffic. Every model is scripted."""

import json
import signal
import tomllib
from concurrent.futures import ThreadPoolExecutor

import requests
from typer.testing import CliRunner

from shadow import cli
from tests.shadow.improve.scripted import BETTER, SEED, WEAK, Models, request
from tests.waiting import eventually

# The default margins on rare events would take some hundreds of pairs.
MARGINS = {"safety": 0.8, "error": 0.2, "cost": False}


def test_a_live_weakness_becomes_a_prompt_that_later_traffic_promotes(shadow, services, monkeypatch):
    def send(numbers):
        with ThreadPoolExecutor(4) as customers:
            replies = [reply.json() for reply in customers.map(shadow.ask, map(request, numbers))]
        shadow.settled(numbers.stop)
        return replies

    monkeypatch.chdir(shadow.folder)
    monkeypatch.setenv("SCRIPTED_JUDGE_KEY", "none")
    models = Models(services)
    shadow.configure(production={"url": models.url}, judges=models.judges, gate={"margins": MARGINS})
    running = shadow.run()
    for reply in send(range(48)):
        if reply["choices"][0]["message"]["content"] == WEAK:
            assert shadow.post("/feedback", response_id=reply["id"], thumbs="down").ok
    weak = [sample for sample in shadow.get("/samples", limit=48)["pairs"] if sample["production"]["issues"]]
    assert len(weak) == 24
    labels = [
        {"item": f"{sample['id']}:production", "labeller": "script", "scores": {"correctness": 1}}
        for sample in weak
    ]
    assert shadow.post("/labels", labels=labels).ok

    (shadow.folder / "seed.md").write_text(SEED)
    flags = [
        "--prompt",
        "seed.md",
        "--output",
        "new.md",
        "--max-calls",
        "300",
        "--focus",
        "incomplete",
        "--json",
    ]
    result = CliRunner().invoke(
        cli.build("improve"), ["improve", *flags, *models.flags], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    report = json.loads(result.stdout)
    assert (shadow.folder / "new.md").read_text() == BETTER + "\n"
    assert report["test"]["issues"]["incomplete"]["interval"][1] < 0
    shown = str(models.asked["proposer"])
    assert "thumbs down" in shown
    assert "correctness 1 of 5" in shown
    assert "@example.com" not in shown

    shadow.configure(**tomllib.loads(report["candidates"]))
    running.send_signal(signal.SIGHUP)
    sent = 48

    def verdict_after_more_traffic():
        nonlocal sent
        send(range(sent, sent + 20))
        sent += 20
        verdict = requests.get(f"{shadow.server}/api/v1/candidates/improved/gate", timeout=60).json()
        assert verdict.get("verdict") == "promote", verdict
        return verdict

    verdict = eventually(verdict_after_more_traffic, 240)
    assert verdict["pairs"] <= sent - 48
    assert verdict["metrics"]["correctness"]["difference"] > 1
