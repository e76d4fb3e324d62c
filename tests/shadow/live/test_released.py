"""What the released commit stored must open, whole, in every later release.

`released.tar.xz` is a folder as commit b3cd8f7 left it, with scripted agents, judge and labels. It ran 60
sampled requests against the candidate `next` (always wrong), a label, an export, a suite and a calibration.
Then its proxy alone queued five more requests. Its transcripts were kept for ten years, until December 2036.
"""

import tarfile
from pathlib import Path

import pytest

from judges import Weights, read_document
from shadow.gate import status
from shadow.sources.exports import exported
from shadow.storage.filters import Filters
from shadow.storage.labels import labelled_answers
from shadow.storage.listing import find
from shadow.storage.pairs import read_pairs_at
from shadow.storage.request_options import read_options
from shadow.suites import files, runs
from shadow.suites.stored import RUNS
from tests.sampler.rig import until
from tests.shadow.live.rig import RIGHT, WRONG, Live, twin

COMPARISON = "7bc7d9457cf92851"
FOR_EVER = "3650d"


@pytest.fixture
def folder(tmp_path):
    with tarfile.open(Path(__file__).with_name("released.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


async def test_the_data_directory_keeps_its_verdict_text_labels_runs_and_queued_samples(folder):
    live = Live(folder / ".shadow")
    async with live.stack:
        await live.open(queue={"retention": FOR_EVER}, store={"transcript_days": 3650})
        await live.start({"twin": twin}, evaluator={"max_age": FOR_EVER})
        store, gates = live.store, live.backend.gates

        async def has_stored_all():
            return (await status.read(store, live.config)).stages.stored == 65

        await until(has_stored_all, 200)
        assert sorted(live.asked) == [f"Where is order {number}?" for number in range(60, 65)]
        assert (await status.read(store, live.config)).dropped == {}

        comparison = await gates.by_id(COMPARISON)
        report = (await gates.assess(comparison)).report
        assert (report.verdict, report.pairs, report.units) == ("block", 60, 60)
        assert report.metrics["correctness"].difference == -4
        assert report.spent.candidate_calls == 60

        found = await find(store, COMPARISON, Filters(limit=100))
        pairs = await read_pairs_at(store, comparison, found.keys, ())
        assert [(pair.production.text, pair.candidate.text) for pair in pairs] == [(RIGHT, WRONG)] * 60
        options = await read_options(store, [(pair.captured_at, pair.id) for pair in pairs])
        assert [kept.body["temperature"] for kept in options.values()] == [0.2] * 60

        (labelled,) = await labelled_answers(store)
        assert (labelled.answer.text, labelled.labels[0].scores) == (RIGHT, {"correctness": 4})
        (summary,) = (await RUNS.latest(store)).values()
        assert (summary.run.suite, summary.verdict) == ("orders", "promote")


def test_the_export_is_read(folder):
    samples = exported(folder / "export.jsonl", 100)
    assert [sample.production.text for sample in samples] == [RIGHT] * 60


def test_the_suite_and_its_run_are_read_and_still_belong_together(folder):
    (task,), run = files.load(folder / "suite.yaml").tasks, runs.read(folder / "run.jsonl")
    assert [trial.passed for trial in run.trials] == [True, True]
    assert run.header.tasks[task.id].digest == task.digest


def test_the_calibration_file_is_read(folder):
    weights = read_document("calibration", folder / "calibration.json", Weights)
    assert weights.agreement["correctness"] == pytest.approx(1)
