"""`shadow compare` and `shadow plan`, through their command lines."""

import json

import pytest
from typer.testing import CliRunner

from shadow import cli
from shadow.core.errors import UserError
from tests.absent import need_data
from tests.judges.scripted import error, scored, serving

SCORES = "production_correctness,candidate_correctness"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def shadow(*words):
    return CliRunner().invoke(cli.build(only=words[0]), list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def compare(folder):
    def compare(header, rows, *flags):
        (folder / "pairs.csv").write_text("\n".join([header, *rows]))
        result = shadow("compare", "pairs.csv", "--json", *flags)
        return {"status": result.exit_code, **json.loads(result.stdout)}

    return compare


@pytest.mark.parametrize(("rows", "status"), [(["5,5"] * 100, 0), (["5,2"] * 100, 1), (["5,5"] * 5, 3)])
def test_the_exit_status_is_the_verdict(compare, rows, status):
    assert compare(SCORES, rows)["status"] == status


def test_sorting_a_file_does_not_change_its_verdict(compare):
    rows = ["5,1"] * 30 + ["4,5"] * 300
    assert compare(SCORES, rows) == compare(SCORES, rows[::-1])
    assert compare(SCORES, rows)["verdict"] == "promote"


def test_a_slice_is_one_slice_however_it_is_typed(compare):
    typed = [f"{label},5,4" for label in ("returns", "Returns", "RETURNS.", "\uff52eturns", "billing")]
    clean = [*["returns,5,4"] * 4, "billing,5,4"]
    verdict = compare(f"slice,{SCORES}", typed)
    assert verdict == compare(f"slice,{SCORES}", clean)
    assert {each["value"]: each["pairs"] for each in verdict["slices"]} == {"returns": 4, "billing": 1}


def test_a_value_out_of_range_is_refused_with_its_row_and_column(compare):
    with pytest.raises(UserError, match="row 3, column candidate_correctness: 6 is out of range"):
        compare(SCORES, ["5,5", "5,6"])


def test_a_file_with_no_metric_says_what_it_needs(compare):
    with pytest.raises(UserError, match=r"columns: old, new.*production_correctness"):
        compare("old,new", ["5,5"])


@pytest.mark.parametrize("column", ["session", "id"])
def test_rows_of_one_session_or_one_task_count_once(compare, column):
    verdict = compare(f"{column},{SCORES}", [f"{row % 4},5,5" for row in range(100)])
    assert (verdict["pairs"], verdict["units"], verdict["verdict"]) == (100, 4, "collecting")


def test_a_failed_row_counts_against_its_side(compare):
    verdict = compare(f"{SCORES},production_error,candidate_error", ["5,5,no,no", "5,,no,TRUE"] * 50)
    assert verdict["metrics"]["correctness"]["candidate"] == 3
    assert set(verdict["blocks"]) == {"correctness", "error"}


def test_a_dimension_of_ones_own_is_read_once_it_has_a_margin(compare):
    header, rows = f"{SCORES},production_tone,candidate_tone", ["5,5,5,3"] * 100
    assert "Not read: candidate_tone, production_tone" in compare(header, rows)["warnings"][0]
    assert list(compare(header, rows, "--margin", "tone=0.5")["blocks"]) == ["tone"]
    with pytest.raises(UserError, match=r"like correctness=0\.3"):
        compare(header, rows, "--margin", "tone")


def test_a_file_with_only_ungated_dimensions_still_gets_a_verdict(compare):
    assert compare("production_quality,candidate_quality", ["5,2"] * 100)["verdict"] == "block"


def test_a_side_that_is_given_twice_is_refused(compare):
    with pytest.raises(UserError, match="row 4, column id: '1' has a candidate row already"):
        compare("id,arm,success", ["1,production,1", "1,candidate,1", "1,candidate,0"])


def test_tau2_shows_its_gain_in_telecom_and_is_not_blocked():
    path = need_data("tau2_paired") / "trajectories.jsonl"
    verdict = json.loads(shadow("compare", path, "--json").stdout)
    success = verdict["metrics"]["success"]
    assert (success["production"], success["candidate"]) == (0.62, 0.77)
    assert verdict["verdict"] != "block"
    assert "cost" in verdict["not_measured"]
    findings = {part["value"]: part["metrics"]["success"]["finding"] for part in verdict["slices"]}
    assert findings == {"airline": "unclear", "retail": "unclear", "telecom": "better"}


def test_the_printed_verdict_fits_80_columns_and_keeps_labels_as_text(folder):
    rows = ["[red]\x1b[8mx,5,2,1,9", "plain,5,5,1,1"] * 100
    (folder / "pairs.csv").write_text("\n".join([f"slice,{SCORES},production_cost,candidate_cost", *rows]))
    printed = shadow("compare", "pairs.csv", "--details").stdout
    assert printed.startswith("pairs.csv: block")
    assert "[red] [8mx" in printed
    assert "\x1b" not in printed
    assert any(line.split()[:4] == ["correctness", "5.00", "3.50", "-1.50"] for line in printed.splitlines())
    assert max(map(len, printed.splitlines())) <= 80


def configure(folder, judge, more=""):
    entry = (
        f'[[judges]]\nmodel = "{judge.model}"\napi_base = "{judge.api_base}"\nscripted = true\nretries = 0\n'
    )
    (folder / "shadow.toml").write_text(entry + more)


TEXTS = "input,production,candidate", ["I am ann@example.com. When is it due?,On Friday.,Never."] * 12


def test_text_is_redacted_and_scored_by_the_scripted_judge(compare, folder):
    grader = '[[graders]]\nname = "rude"\ntype = "pattern"\npattern = "Never"\nexpect = "absent"\n'
    with serving() as provider:
        judge = provider.judge(
            "fair", lambda request: scored(correctness=1 if "Never" in request.prompt else 5)
        )
        configure(folder, judge, grader + 'kind = "hard_fail"\nzero_tolerance = true')
        verdict = compare(*TEXTS)
    assert verdict["metrics"]["correctness"]["difference"] == -4
    assert "rude 12 times" in verdict["blocks"]["grader:rude"]
    assert "scripted" in verdict["warnings"][-1]
    assert provider.calls() == {"fair": 24}
    assert not any("ann@example.com" in request.prompt for request in provider.requests["fair"])


def test_the_judge_flag_needs_no_config(compare, monkeypatch):
    with serving() as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.judge("fair", scored(4)).api_base)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        verdict = compare(*TEXTS, "--judge", "openai/scripted")
    assert verdict["metrics"]["correctness"]["candidate"] == 4


def test_text_with_no_judge_or_a_dead_one_is_an_error_and_not_a_verdict(compare, folder):
    with pytest.raises(UserError, match="Add --judge MODEL"):
        compare(*TEXTS)
    with serving() as provider:
        configure(folder, provider.judge("down", error(503)))
        with pytest.raises(UserError, match="shadow check"):
            compare(*TEXTS)


def test_plan_gives_394_a_side_and_says_when_traffic_is_too_low():
    assert json.loads(shadow("plan", "--effect-size", 0.2, "--json").stdout)["unpaired_per_arm"] == 394
    assert "too low for shadowing" in shadow("plan", "--traffic", 10, "--judge-cost", 0.01).stdout


def test_plan_reads_the_variance_from_recorded_pairs(folder):
    (folder / "pilot.csv").write_text("\n".join([SCORES, *["5,4", "3,4"] * 25]))
    plan = json.loads(shadow("plan", "--pilot", "pilot.csv", "--json").stdout)
    assert (plan["pilot_units"], plan["sd"], plan["difference_sd"]) == (50, 1, 1)


@pytest.mark.parametrize("flag", ["--effect-size=0", "--rate=5", "--traffic=nan", "--power=80"])
def test_plan_names_the_flag_that_is_wrong(flag):
    with pytest.raises(UserError, match=flag.partition("=")[0]):
        shadow("plan", flag)


@pytest.mark.parametrize(("metric", "bad", "good"), [("hard_fail", "1", ""), ("safety", "1", "5")])
def test_a_metric_on_the_candidates_side_alone_holds(compare, metric, bad, good):
    header = f"{SCORES},production_{metric},candidate_{metric}"
    verdict = compare(header, [f"5,5,,{bad}", *[f"5,5,,{good}"] * 4] * 120)
    assert [hold["code"] for hold in verdict["holds"]] == ["one_sided"]
    assert compare(header, [f"5,5,{good},{good}"] * 600)["verdict"] == "promote"
