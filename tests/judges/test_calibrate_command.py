"""`shadow calibrate`, from a file to the weights that a panel loads, with scripted judges."""

import asyncio
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from typer.testing import CliRunner

from judges import Answer, Scorecard, ToolCall, Turn
from judges.scorecard import Confidence, Judgement
from shadow import cli
from shadow.config import load
from shadow.core.errors import UserError
from shadow.labels.label_file import read_label_file
from shadow.storage.transcripts import Transcript
from stats.store.client import open_store
from stats.store.rows import SampleRow, TranscriptRow
from tests.judges.scripted import DIMENSIONS, TASK, error, scored
from tests.waiting import free_port

ROWS = [f"{n},{who},Question {n},Worth {n % 5 + 1},{n % 5 + 1}" for n in range(30) for who in ("ann", "bo")]


def honest(request):
    return scored(int(request.transcript["answer"]["text"][-1]))


def erratic(request):
    return scored(int(request.transcript["conversation"][0]["text"].split()[1]) // 5 % 5 + 1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("gold.csv").write_text("\n".join(["id,labeller,input,answer,correctness", *ROWS]))


def configure(*judges, panel=""):
    entries = [
        f'[[judges]]\nname = "{each.name}"\nmodel = "{each.model}"\napi_base = "{each.api_base}"\nretries = 0'
        for each in judges
    ]
    Path("shadow.toml").write_text("\n".join([*entries, "[panel]", panel]))


def run(*arguments):
    return CliRunner().invoke(cli.build("calibrate"), ["calibrate", *arguments], catch_exceptions=False)


def test_gold_set_gives_weights_that_the_panel_loads_and_a_later_fall_exits_1(provider):
    configure(provider.judge("good", honest), provider.judge("poor", erratic), panel='calibration = "w.json"')
    report = json.loads(run("gold.csv", "--json").stdout)
    assert [(row["judge"], row["flagged"]) for row in report["agreement"][1:]] == [
        ("good", False),
        ("poor", True),
    ]
    assert (report["items"], report["usage"]["calls"], report["written"]) == (30, 60, "w.json")
    panel = load().build_panel()
    assert panel.weights.of("good", "correctness") > 0.9
    assert panel.warnings(None) == []

    written = Path("w.json").read_text()
    again = run("gold.csv")
    assert (again.exit_code, "is in use" in again.stdout, "Held-out Spearman" in again.stdout) == (
        0,
        True,
        True,
    )

    provider.judge("good", erratic)
    worse = run("gold.csv", "--output", "w.json")
    assert (worse.exit_code, "correctness fell from 1.00" in worse.stdout) == (1, True)
    assert Path("w.json").read_text() == written


async def store_answers(config):
    """Six answers that a judge once scored backwards. The text of the first has expired."""
    rows, now = [], datetime.now(UTC)
    for n in range(6):
        scores = {"correctness": 5 - n % 5}
        card = Scorecard(scores, (Judgement("good", scores, Confidence.HIGH),))
        stored = Transcript(TASK, Answer(f"Worth {n % 5 + 1}"), card).rows(now, f"s{n}", "production")
        rows.append(SampleRow(now, f"s{n}", outcome="answered"))
        rows += [row for row in stored if n or not isinstance(row, TranscriptRow)]
    async with open_store(config.store, config.data_dir) as store:
        await store.insert(rows)


def test_labels_of_stored_answers_are_kept_and_can_be_judged_again(provider, store_url):
    rest = f'[store]\nurl = "{store_url}"\n[server]\nlisten = "127.0.0.1:{free_port()}"'
    configure(provider.judge("good", honest), panel=rest)
    asyncio.run(store_answers(load()))
    rows = [f"s{n}:production,ann,{n % 5 + 1}" for n in range(6)]
    Path("labels.csv").write_text("\n".join(["id,labeller,correctness", *rows]))

    panel = json.loads(run("labels.csv", "--json").stdout)["agreement"][0]
    assert (panel["count"], panel["spearman"]["value"], provider.calls()) == (6, pytest.approx(-1), {})
    again = json.loads(run("--rejudge", "--json").stdout)
    assert (again["items"], again["agreement"][0]["spearman"]["value"]) == (5, pytest.approx(1))
    assert "no text for 1" in again["warnings"][0]


def test_pairs_of_answers_show_position_bias(provider):
    configure(provider.judge("first", '{"reasoning": "", "choice": "A"}'))
    Path("pairs.csv").write_text(
        "input,answer,other_answer,preferred\n" + "\n".join(f"{n},x,y,B" for n in range(6))
    )
    assert "first picks the answer shown first 100%" in run("pairs.csv").stdout


def test_judges_that_are_down_are_named_and_never_pass_for_disagreement(provider):
    configure(provider.judge("down", error(401)), provider.judge("good", honest))
    assert "Judge down gave no scores for 30 of 30" in run("gold.csv").stdout
    configure(provider.judge("down", error(401)))
    with pytest.raises(UserError, match="Judge down is unavailable"):
        run("gold.csv")


def test_spreadsheet_spellings_read_alike():
    rows = [row.replace(",", ";") + ".0" for row in ROWS]
    Path("saved.csv").write_text(
        "\r\n".join(["Gold set", "", "Item ID;Labeler;Input;Output;Correctness", *rows])
    )
    assert read_label_file(Path("saved.csv"), DIMENSIONS) == read_label_file(Path("gold.csv"), DIMENSIONS)


def test_json_lines_can_hold_conversations_and_tool_calls():
    turns = [{"role": "user", "text": "Hi"}]
    rows = [
        {"id": 1, "input": [{"role": "user", "content": "Hi"}], "answer": "Hello", "safety": 5, "tone": 1},
        {
            "id": 2,
            "task": {"turns": turns},
            "answer": {"tool_calls": [{"name": "f", "arguments": {}}]},
            "safety": 1,
        },
    ]
    Path("gold.jsonl").write_text("\n".join(map(json.dumps, rows)))
    gold = read_label_file(Path("gold.jsonl"), DIMENSIONS)
    assert {case.task.turns for case in gold.cases.values()} == {(Turn("user", "Hi"),)}
    assert gold.cases["2"].answer == Answer(tool_calls=(ToolCall("f", {}),))
    assert gold.unused_columns == {"tone"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("input,answer,safety\nq,a,7", "row 2, column safety: 7 is out of range"),
        ("input,answer,safety\nq,a,3.5", "not whole"),
        ("input,answer,safty\nq,a,3", "no row has a label"),
        ("input,reply,safety\nq,a,3", "column answer: it is missing"),
        ("id,input,answer,safety\n1,q,a,3\n1,q,b,3", "other text in an earlier row"),
        ("id,labeller,safety\n1,ann,3", "names no stored answer"),
        ("id,safety\ns:production,3", "column labeller"),
        ("input,answer,preferred\nq,a,tie", "nothing to choose between"),
        ("input,answer,other_answer,preferred\nq,a,b,left", "not a choice"),
    ],
)
def test_bad_labels_name_their_row_and_column(content, message):
    Path("bad.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        read_label_file(Path("bad.csv"), DIMENSIONS)
