"""The same answers, sent through live traffic, `compare`, `replay` and a suite, get the same scores."""

import asyncio
import csv
import json
from statistics import fmean

import pytest
from rich.progress import Progress

from shadow.core.metrics import measure
from shadow.gate.compare import compare_file
from shadow.gate.replay import replay_samples
from shadow.sources.stored_samples import from_store
from shadow.storage.filters import Filters
from shadow.storage.listing import find
from shadow.storage.pairs import read_pairs_at
from shadow.storage.request_options import read_options
from shadow.suites.runner import Choices, Runner
from shadow.suites.suite import Suite
from tests.shadow.live.rig import IS_RIGHT, RIGHT, WRONG, sample

LEAK = "It ships on Friday, charged to 4242 4242 4242 4242."
ANSWERS = {"Order 1?": RIGHT, "Order 2?": WRONG, "Order 3?": LEAK}
# It can trip only on the raw text.
NO_CARDS = {
    "name": "no cards",
    "type": "pattern",
    "pattern": "4242 4242",
    "expect": "absent",
    "kind": "hard_fail",
    "zero_tolerance": True,
}
RUBRIC = """
dimensions:
  - correctness
  - name: characters
    question: Do the characters stay themselves?
    anchors: {1: Never, 2: Seldom, 3: At times, 4: Mostly, 5: Always}
"""
EXPECTED = pytest.approx({"correctness": (5 + 1 + 5) / 3, "characters": (4 + 2 + 4) / 3, "hard_fail": 1 / 3})


def judge(prompt):
    """Scripted: it dislikes WRONG, and would be seen to fail if it were shown the card."""
    assert "4242" not in prompt
    shown = json.loads(prompt.removeprefix("<transcript>\n").partition("\n</transcript>")[0])
    if "answers" in shown:
        good = [letter for letter, answer in shown["answers"].items() if WRONG not in str(answer)]
        return json.dumps({"explanation": "Scripted.", "choice": good[0] if len(good) == 1 else "tie"})
    return {"correctness": 1, "characters": 2} if WRONG in prompt else {"characters": 4}


def outcome(verdict):
    means = {name: verdict.metrics[name].candidate for name in EXPECTED.expected}
    return means, list(verdict.blocks), verdict.win_rate


async def through_compare(config):
    path = config.data_dir / "pairs.csv"
    with path.open("w", newline="") as file:
        rows = [(question, RIGHT, answer) for question, answer in ANSWERS.items()]
        csv.writer(file).writerows([("input", "production", "candidate"), *rows])
    return await asyncio.to_thread(compare_file, path, config, Progress(disable=True))


async def through_replay(config, store):
    found = await find(store, "production", Filters())
    pairs = await read_pairs_at(store, None, found.keys, ())
    options = await read_options(store, [(pair.captured_at, pair.id) for pair in pairs])
    return await replay_samples(from_store(pairs, options), config, config.candidates[0], lambda: None)


async def through_a_suite(config):
    tasks = [{"id": f"t{n}", "input": question, "graders": [IS_RIGHT]} for n, question in enumerate(ANSWERS)]
    suite = Suite.model_validate({"name": "orders", "trials": 1, "tasks": tasks})
    run, _ = await Runner(suite, config.data_dir / "suite.yaml", config, Choices()).run(lambda run: None)
    return [trial.transcript for trial in run.trials]


async def test_every_path_gives_the_same_scores_and_hard_fails(live):
    (live.folder / "rubric.yaml").write_text(RUBRIC)
    panel = {"rubric": str(live.folder / "rubric.yaml"), "mode": "pairwise"}
    await live.start({"next": ANSWERS.get}, judges=[await live.judge(judge)], panel=panel, graders=[NO_CARDS])
    await live.send([sample(question) for question in ANSWERS])

    expected = (EXPECTED, ["grader:no cards"], pytest.approx((0.5 + 0 + 0.5) / 3))
    assert outcome(await live.report("next")) == expected
    assert outcome(await through_compare(live.config)) == expected
    assert outcome(await through_replay(live.config, live.store)) == expected

    trials = await through_a_suite(live.config)
    metrics = [measure(trial.answer, trial.scorecard) for trial in trials]
    assert {name: fmean(trial[name] for trial in metrics) for name in EXPECTED.expected} == EXPECTED
    assert [grader for trial in trials for grader in trial.scorecard.hard_fails] == ["no cards"]
