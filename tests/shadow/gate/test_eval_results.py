"""`shadow compare` on files that promptfoo 0.121.20 and Inspect 0.3.298 wrote, from scripted models."""

import json
from pathlib import Path

import pytest
from rich.progress import Progress

from shadow.config import Config
from shadow.core.errors import UserError
from shadow.gate.compare import compare_file
from shadow.sources.eval_results.pairing import read_results

FILES = Path(__file__).parent / "eval_results"
PRODUCTION, CANDIDATE = FILES / "production.eval", FILES / "candidate.json"
PROMPTFOO, PROMPTFOO_LINES = FILES / "promptfoo.json", FILES / "promptfoo.jsonl"
ENOUGH = 500


def compared(path, second=None, runs=None, **sections):
    return compare_file(path, Config(**sections), Progress(disable=True), second, runs)


def written(path, document):
    path.write_text(json.dumps(document))
    return path


def inspect_log(path, change=lambda sample: {}, count=ENOUGH, **header):
    """Writes a log of many copies of a sample that passed."""
    log = json.loads(CANDIDATE.read_text())
    passed = next(sample for sample in log["samples"] if sample["id"] == 2) | {"events": []}
    samples = [passed | {"id": number} for number in range(count)]
    return written(path, log | {"samples": [sample | change(sample) for sample in samples]} | header)


def promptfoo_results(path, *columns):
    """Writes a column for each function, which gives a test's number the changes to a result that passed."""
    passed = json.loads(PROMPTFOO.read_text())["results"]["results"]
    passed = next(result for result in passed if result["gradingResult"] and result["testIdx"] == 1)
    results = [
        passed
        | {"promptIdx": column, "testIdx": number, "testCase": {"vars": {"n": number}}}
        | change(number)
        for column, change in enumerate(columns)
        for number in range(ENOUGH)
    ]
    return written(path, {"results": {"results": results}})


def same(number):
    return {}


@pytest.mark.parametrize("path", [PROMPTFOO, PROMPTFOO_LINES])
def test_promptfoos_columns_are_paired_by_test(path):
    results = read_results([path])
    assert results.warnings[0].startswith("Production is [old] {{number}} doubled?")
    assert [pair.production.get("success") for pair in results.recorded] == [1, 1, 1, None]
    assert [pair.candidate.get("success") for pair in results.recorded] == [0, 1, None, None]
    assert [pair.candidate["error"] for pair in results.recorded] == [0, 0, 1, 0]
    first = results.recorded[0]
    assert (first.texts, first.candidate["cost"], first.candidate["tokens"]) == (
        ("1 doubled?", "2", "0"),
        0.001,
        12,
    )


def test_inspects_two_formats_are_paired_by_sample_and_epochs_count_once():
    pairs = sorted(read_results([PRODUCTION, CANDIDATE]).recorded, key=lambda pair: pair.id)
    assert [(pair.production["success"], pair.candidate["success"]) for pair in pairs] == [(1, 0)] * 2 + [
        (1, 1)
    ] * 2
    assert (pairs[0].texts, pairs[0].candidate["f1_score"]) == (("1 doubled?", "2", "3"), 1)
    verdict = compared(PRODUCTION, CANDIDATE)
    assert (verdict.pairs, verdict.units) == (4, 2)


def test_on_promptfoos_results_a_twin_is_promoted_and_a_saboteur_is_blocked(tmp_path):
    def cached(number):
        return {
            "cost": 0,
            "response": {"output": "4", "cached": True, "tokenUsage": {"cached": 12, "total": 12}},
        }

    path = promptfoo_results(
        tmp_path / "a.json", same, same, lambda number: {"success": number % 4 > 0}, cached
    )
    assert compared(path, runs=(1, 2)).verdict == "promote"
    assert compared(path, runs=(1, 3)).verdict == "block"
    assert compared(path, runs=(4, 2)).verdict == "promote"
    with pytest.raises(UserError, match=r"there are 4 runs.*--runs 1 2"):
        compared(path)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda sample: {}, "promote"),
        (lambda sample: {"scores": sample["scores"] | {"f1": {"value": 0.5}}}, "block"),
        (lambda sample: {"scores": {}, "error": {"message": "Scripted."}}, "block"),
        (
            lambda sample: {"scores": {"match": {"value": float("nan")}}} if sample["id"] % 2 else {},
            "collecting",
        ),
        (lambda sample: {"input": "Another question"} if sample["id"] % 2 else {}, "collecting"),
    ],
    ids=["twin", "second scorer", "errors", "unscored", "unpaired"],
)
def test_on_inspects_logs_only_a_twin_is_promoted(tmp_path, change, verdict):
    logs = inspect_log(tmp_path / "a.json"), inspect_log(tmp_path / "b.json", change)
    assert compared(*logs).verdict == verdict


def test_shadows_own_graders_score_the_answers_in_a_result_file():
    grader = {"name": "zero", "type": "pattern", "pattern": "^0$", "expect": "absent", "kind": "hard_fail"}
    assert compared(PROMPTFOO, graders=[grader | {"zero_tolerance": True}]).verdict == "block"


def test_files_that_cannot_be_compared_are_refused_with_the_fix(tmp_path):
    cut, lines, pairs = tmp_path / "cut.eval", tmp_path / "cut.jsonl", tmp_path / "pairs.csv"
    cut.write_bytes(PRODUCTION.read_bytes()[:2000])
    lines.write_bytes(PROMPTFOO_LINES.read_bytes()[:-20])
    pairs.write_text("production_success,candidate_success\n1,1\n")
    for paths, message in [
        ([PRODUCTION], "only one run"),
        ([cut, CANDIDATE], "archive is damaged"),
        ([lines], "line 8 is not a promptfoo result"),
        ([PRODUCTION, pairs], "Give a file of pairs alone"),
        ([PRODUCTION, tmp_path / "absent"], "Check the path"),
        ([PRODUCTION, inspect_log(tmp_path / "a", count=1, status="cancelled")], "eval-retry"),
        ([PRODUCTION, inspect_log(tmp_path / "b", count=0)], "holds no samples"),
        ([PRODUCTION, inspect_log(tmp_path / "c", count=1)], "share no case"),
    ]:
        with pytest.raises(UserError, match=message):
            compared(*paths)
