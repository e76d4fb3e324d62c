import pytest

from judges.transcript import Origin, Step, ToolCall
from shadow.core.errors import UserError
from shadow.suites import files
from shadow.suites.suite import SuiteTask

GRADERS = "graders: [{type: pattern, pattern: x}]"
NEW = SuiteTask(
    id="new",
    input="no\n  010: 'é' ",
    graders=[{"type": "pattern", "pattern": "1.5e3"}],
    recorded=[Step(ToolCall("refund", {"order": "12:30", "amount": 1e-7}), "{}", Origin.LIVE)],
)


def saved(tmp_path, text, name="suite.yaml"):
    (path := tmp_path / name).write_text(text)
    return path


def test_yaml_and_json_lines_as_people_type_them_are_one_suite(tmp_path):
    typed = (
        f"\ufeffTasks:\r\n- ID: 010\r\n  Kind: Edge\r\n  tags: Smoke, core\r\n  input: no\r\n  {GRADERS}\r\n"
    )
    line = '{"id": "010", "kind": "edge", "tags": ["smoke", "core"], "reference": null, '
    line += '"input": [{"role": "user", "content": "no"}], "graders": [{"type": "pattern", "pattern": "x"}]}'
    suite = files.load(saved(tmp_path, typed))
    assert suite == files.load(saved(tmp_path, f'{{"version": 1}}\n\n{line}\n', "suite.jsonl"))
    assert (suite.tasks[0].id, suite.tasks[0].input[0].text) == ("010", "no")


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (f"id: a, input: x, kind: odd, {GRADERS}", "task a: kind: Input should be 'typical'"),
        (f"id: a, inptu: x, {GRADERS}", "task a: inptu: no such field"),
        (f"input: x, {GRADERS}", "task number 1: id: it is missing"),
        (f"id: a, input: '', {GRADERS}", "task a: input: it is empty"),
        (f"id: a, input: 3.50, {GRADERS}", "task a: input: this is text. Put it in quotes"),
        (f'id: a, input: "\\ud800", {GRADERS}', "task a: input: it holds half of a character"),
        ("id: a, input: x, graders: []", "task a: graders: none decides"),
        ("id: a, input: x, graders: [{type: regex}]", "task a: graders[0]: type: 'regex' is not one of"),
        (
            "id: a, input: x, graders: [{type: command, run: make test}]",
            "task a: graders[0].run: a command runs",
        ),
        (
            "id: a, input: x, graders: [{type: file, path: ../x}]",
            "task a: graders[0].path: '../x' is not inside",
        ),
        (f"id: a, input: x, input: y, {GRADERS}", "line 2: input is given twice"),
        (f"id: a, input: x, {GRADERS}}}\n- {{id: a, input: y, {GRADERS}", "task a: id: 2 tasks have it"),
    ],
)
def test_an_error_names_the_task_and_the_field(tmp_path, task, message):
    with pytest.raises(UserError) as caught:
        files.load(saved(tmp_path, f"tasks:\n- {{{task}}}\n"))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 2\nnovelty: 1", "later release"),
        ("", "there are no tasks"),
        ("tasks: " + "[" * 5000, "nested too deeply"),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases expand",
        ),
        ("agent: {command: [python, '{suite}/a.py']}", "where the graders are"),
    ],
    ids=["later", "empty", "deep", "aliases", "peeking"],
)
def test_a_file_that_is_no_suite_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        files.load(saved(tmp_path, text))


@pytest.mark.parametrize(
    "old",
    [
        f"# mine\ntasks:\n- id: a  # too\n  input: x\n  {GRADERS}",
        f"tasks:\n    - {{id: a, input: x, {GRADERS}}}\n# mine\ntrials: 2\n",
        f"# mine\n- {{id: a, input: x, {GRADERS}}}\n",
        "tasks: []  # mine\ntrials: 2\n",
        "# mine\ntasks:\ntrials: 2\n",
        "trials: 2  # mine\n",
    ],
)
def test_adding_a_task_keeps_what_was_written(tmp_path, old):
    before = files.load(path := saved(tmp_path, old))
    files.append(path, [NEW])
    assert files.load(path) == before.model_copy(update={"tasks": (*before.tasks, NEW)})
    assert "# mine" in path.read_text()


@pytest.mark.parametrize("name", ["new.yaml", "new.jsonl"])
def test_a_new_suite_has_a_version_and_each_recorded_result_its_origin(tmp_path, name):
    files.append(tmp_path / name, [NEW])
    assert files.load(tmp_path / name).tasks == (NEW,)
    assert all(word in (tmp_path / name).read_text() for word in ("version", "origin", "live"))
