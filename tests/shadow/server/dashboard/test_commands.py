"""shadow export, report and forget, against a running server."""

import csv
import json

import pytest
from pydantic import TypeAdapter
from typer.testing import CliRunner

from judges.transcript import Answer, Task
from shadow import cli
from shadow.core.errors import UserError
from tests.shadow.server.dashboard.world import ARABIC, FORMULA, LONG, SAMPLES, SESSION


@pytest.fixture
def run(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHADOW_SERVER__LISTEN", site.url.removeprefix("http://"))
    return lambda *words: CliRunner().invoke(cli.build(only=words[0]), words, catch_exceptions=False)


@pytest.mark.parametrize("name", ["pairs.csv", "pairs.jsonl"])
def test_compare_reads_an_export_and_finds_the_gates_own_figures(site, run, name):
    run("export", "defective", "-o", name, "--slice-by", "tenant")
    result = run("compare", name, "--json")
    verdict, live = json.loads(result.stdout), site.get("/candidates/defective/gate")
    assert (result.exit_code, verdict["pairs"], len(verdict["slices"])) == (1, SAMPLES, 3)
    assert not [warning for warning in verdict["warnings"] if "Not read" in warning]
    for side in ("production", "candidate"):
        assert verdict["metrics"]["correctness"][side] == pytest.approx(
            live["metrics"]["correctness"][side], abs=0.01
        )


def test_no_cell_of_a_csv_can_become_a_formula_whatever_separator_opens_it(run, tmp_path):
    run("export", "sound", "-o", "pairs.csv")
    csv.field_size_limit(2**24)
    for separator in ",;\t":
        with (tmp_path / "pairs.csv").open(newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.lstrip()[:1] in tuple("=+-@")]
        assert separator != "," or {ARABIC, "'-1+2", "'=SUM(A1:A9);'@total"} <= set(cells)


def test_json_lines_carry_the_whole_task_and_both_answers_with_their_steps(run):
    rows = {row["id"]: row for row in map(json.loads, run("export", "sound").stdout.splitlines())}
    assert len(rows) == SAMPLES
    assert TypeAdapter(Task).validate_python(rows["s0005"]["task"]).turns[0].text == FORMULA
    assert rows["s0003"]["answers"]["candidate"]["text"] == LONG
    answers = TypeAdapter(dict[str, Answer]).validate_python(rows["s0004"]["answers"])
    assert [step.call.name for step in answers["production"].steps] == ["find_order", "refund"]
    assert [step.stand_in for step in answers["candidate"].steps] == [False, False, True]


def test_production_alone_is_exported_without_text_and_from_a_time(site, run):
    since = site.get("/samples", limit=3)["pairs"][-1]["captured_at"]
    lines = run("export", "--production", "--no-text", "--since", since).stdout.splitlines()
    assert len(lines) == 3
    assert json.loads(lines[0])["production_safety"] == 5
    assert "refund" not in lines[0]


def test_a_report_holds_users_text_only_when_asked_and_never_as_markup(run, tmp_path):
    markdown = run("report", "defective").stdout
    assert markdown.startswith("## defective: block")
    assert "scripted judges" in markdown
    assert "<b>" not in markdown.replace("\\<b\\>", "")
    assert "refund" not in markdown
    run("report", "defective", "--examples", "-o", "report.html")
    assert "Can I get a refund?" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("export",), "several candidates"),
        (("export", "sound", "--since", "soon", "-o", "out.csv"), "since: "),
        (("report", "--comparison", "none"), "No comparison has the id"),
        (("report", "sound", "-o", "absent/report.md"), "Choose another --output"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_no_file(run, tmp_path, words, message):
    with pytest.raises(UserError, match=message):
        run(*words)
    assert not list(tmp_path.iterdir())


def test_forgetting_a_session_or_a_sample_deletes_its_text_and_keeps_its_scores(site, run):
    before = site.get("/candidates/sound/gate")["metrics"]
    told = run("forget", SESSION).stdout
    assert all(words in told for words in ("2 samples", "queue", "providers"))
    assert json.loads(run("forget", "s0030", "--json").stdout)["samples"] == 1
    assert "No text is stored" in run("forget", SESSION).stdout

    pairs = site.get("/comparisons/{defective}/pairs", limit=1000)["pairs"]
    assert [pair["id"] for pair in pairs if pair["task"] is None] == ["s0030", "s0021", "s0020"]
    count = (
        "SELECT count() FROM transcripts WHERE position(answer, 'A000020') SETTINGS apply_deleted_mask = 0"
    )
    assert site.run(site.backend.store._call(lambda client: client.command(count))) == 0
    assert site.get("/candidates/sound/gate")["metrics"] == before
