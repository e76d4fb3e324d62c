import asyncio
from datetime import UTC, datetime
from typing import Any

from judges.scorecard import Issue, Judgement, Scorecard
from judges.transcript import Answer, Origin, Step, Task, ToolCall, Turn
from shadow.alerts.incident import INCIDENTS, Example, Incident
from shadow.config import load
from shadow.runtime.client import connect
from shadow.storage.transcripts import Transcript
from shadow.suites import files
from stats.store.client import open_store
from stats.store.rows import PRODUCTION, FeedbackRow, SampleRow
from tests.shadow.suites.parts import says, sh


def get(*paths):
    async def fetch():
        async with connect(load()) as api:
            return [await api.get(Any, path) for path in paths]

    return asyncio.run(fetch())


def test_a_run_larger_than_a_request_is_stored_with_no_server_and_stays_out_of_the_ledger(bench):
    # Each of these characters takes six bytes in JSON.
    agent = sh(r"printf '\001%.0s' $(seq 1000) > a; for n in $(seq $(cat)); do cat a; done; echo ok")
    bench.write(
        says("ok", input="750", kind="adversarial"), says("ok", input="350"), agent={"command": agent}
    )
    summary = bench.json("run", "suite.yaml")
    name = summary["run"]["id"]

    stored, [comparison], status, page, *queue = get(
        f"/suite-runs/{name}",
        "/comparisons",
        "/status",
        f"/comparisons/{name}/pairs",
        *(f"/review?by=me&skip={skip}" for skip in (0, 1)),
    )
    assert stored == summary
    assert (comparison["id"], comparison["suite"]) == (name, "suite")
    assert status["stages"]["stored"] == 0
    sides = {each["slices"]["task"]: each["candidate"] for each in page["pairs"]}
    assert {task: side["needs_review"] for task, side in sides.items()} == {"t0": True, "t1": False}
    assert sides["t0"]["text"].endswith("the run's file has the rest]")
    assert "750" in [each["item"]["task"]["turns"][0]["text"] for each in queue if each["item"]]


def test_thumbs_and_incidents_become_tasks_once_and_keep_their_recorded_results(bench):
    now, steps = datetime.now(UTC), (Step(ToolCall("find", {"id": 7}), "Shipped.", Origin.REUSED),)
    card = Scorecard(judgements=(Judgement("j", issues=(Issue("fabrication", "It invents a date."),)),))
    asked = {"s1": "Mail [email:0123abcd] my order", "s2": "mail  [email:89abcdef] my order", "s3": "Liked"}

    async def fill():
        config = load()
        async with open_store(config.store, config.data_dir) as store:
            rows = []
            for sample, text in asked.items():
                transcript = Transcript(Task((Turn("user", text),)), Answer("On Monday.", steps=steps), card)
                rows += transcript.rows(now, sample, PRODUCTION)
                rows.append(SampleRow(now, sample, keys=(sample,), outcome="answered", issues=("unsafe",)))
                rows.append(FeedbackRow(sample, now, up=text == "Liked"))
            await store.insert(sorted(rows, key=lambda row: row.table))
            times = {"since": now, "fired_at": now, "examples": (Example("s3", PRODUCTION, now),)}
            incident = Incident(
                id="i1", title="t", severity="critical", about="production", moved=(), **times
            )
            await INCIDENTS.append(store, incident.id, incident)

    asyncio.run(fill())
    result = bench.json("add", "suite.yaml", "--thumbs-down", 10)
    [task] = files.load(bench.folder / "suite.yaml").tasks
    assert result["added"] == result["need_a_judge"] == [task.id]
    assert (task.recorded, task.issues, task.origin.chosen_as) == (steps, ("fabrication",), "a thumbs down")
    assert "It invents a date." in task.graders[0].that
    assert "lost: no live sample" in bench.refusal("add", "suite.yaml", "--pair", "s2", "--pair", "lost")
    assert files.load(bench.folder / "suite.yaml").tasks == (task,)

    assert bench.json("add", "suite.yaml", "--incident", "i1")["added"] == ["live-s3"]
    gaps = [each["subject"] for each in bench.json("audit", "suite.yaml")["findings"]]
    assert gaps == ["unsafe"]
