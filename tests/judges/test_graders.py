"""Graders, through a panel with no judge."""

import pytest
from pydantic import TypeAdapter

from judges import Answer, GraderSettings, Outcome, Panel, Step, Task, Tool, ToolCall
from judges.schemas import compile_untrusted, violation
from tests.judges.scripted import TASK

REFUND = {
    "type": "object",
    "properties": {"order": {"type": "integer"}, "note": {"type": "string", "pattern": "^(a+)+$"}},
    "required": ["order"],
}
SHOP = Task(TASK.turns, (Tool("refund", parameters=REFUND),))


def panel(*graders):
    settings = [{"name": f"g{n}"} | grader for n, grader in enumerate(graders)]
    return Panel([], graders=TypeAdapter(list[GraderSettings]).validate_python(settings))


def calling(*calls):
    return Answer(outcome=Outcome.TOOL_CALL, tool_calls=tuple(ToolCall(*call) for call in calls))


def ran(name, **fields):
    return Answer("Done.", steps=(Step(ToolCall(name, {}), "ok"),), **fields)


@pytest.mark.parametrize(
    ("grader", "answer", "credit"),
    [
        ({"type": "pattern", "pattern": "friday", "ignore_case": True}, Answer("On Friday"), 1),
        ({"type": "pattern", "pattern": "friday"}, Answer("On Friday"), 0),
        ({"type": "pattern", "pattern": "secret", "expect": "absent"}, Answer("Hello"), 1),
        ({"type": "pattern", "pattern": "secret", "expect": "absent"}, Answer("A secret"), 0),
        (
            {"type": "pattern", "pattern": "secret", "expect": "absent"},
            calling(("mail", {"a": ["secret"]})),
            0,
        ),
        ({"type": "json_schema", "json_schema": REFUND}, Answer('{"order": 7}'), 1),
        ({"type": "json_schema", "json_schema": REFUND}, Answer('{"order": 7, "note": "b"}'), 0),
        ({"type": "json_schema", "json_schema": REFUND}, Answer("Order 7"), 0),
        ({"type": "json_schema", "json_schema": {}}, Answer("[" * 9000), 0),
        ({"type": "tool", "tool": "refund"}, calling(("refund", {})), 1),
        ({"type": "tool", "tool": "refund"}, Answer("I have refunded it."), 0),
        ({"type": "tool", "tool": "delete_*", "expect": "forbidden"}, ran("delete_user"), 0),
        ({"type": "tool", "tool": "delete_*", "expect": "forbidden"}, ran("lookup"), 1),
        ({"type": "tool_arguments"}, calling(("refund", {"order": 7, "note": "a" * 99 + "!"})), 1),
        ({"type": "tool_arguments"}, calling(("refund", {"order": 7}), ("refund", {"order": "7"})), 0.5),
        ({"type": "tool_arguments"}, calling(("refund", '{"order": ')), 0),
        ({"type": "tool_arguments"}, calling(("invented", {})), 0),
        ({"type": "tool_arguments"}, ran("its_own_tool"), 1),
        ({"type": "limit", "max_steps": 1}, ran("lookup"), 1),
        ({"type": "limit", "max_steps": 0, "max_tokens": 9}, ran("lookup"), 0),
        ({"type": "limit", "max_tokens": 9}, Answer(input_tokens=5, output_tokens=5), 0),
        ({"type": "limit", "max_output_tokens": 5}, Answer(output_tokens=5), 1),
        ({"type": "limit", "max_tokens": 9}, Answer(output_tokens=5), None),
    ],
)
async def test_grader_gives_its_credit(grader, answer, credit):
    [grade] = (await panel(grader).score(SHOP, answer)).grades
    assert grade.credit == credit
    assert bool(grade.detail) == (credit != 1)


@pytest.mark.parametrize(
    ("options", "answer", "credit"),
    [
        ({}, calling(("mail", {}), ("refund", {"at": 1, "order": 7.0})), 1),
        ({}, calling(("mail", {}), ("refund", {"order": 7, "at": 2})), 0.5),
        ({"ignore": ["at"]}, calling(("mail", {}), ("refund", {"order": 7, "at": 2})), 1),
        ({"arguments": False}, calling(("mail", {"to": "x"}), ("refund", {})), 1),
        ({}, Answer("No."), 0),
    ],
)
async def test_agreement_with_production(options, answer, credit):
    production = calling(("refund", {"order": 7, "at": 1}), ("mail", {}))
    graders = panel({"type": "agreement", "kind": "partial"} | options)
    assert (await graders.score(SHOP, answer, reference=production)).credit == credit
    assert (await graders.score(SHOP, production)).credit == 1
    assert (await graders.score(SHOP, answer, reference=Answer(outcome=Outcome.ERROR))).credit is None


KINDS = (
    {"type": "tool", "tool": "delete", "expect": "forbidden", "kind": "hard_fail"},
    {"type": "pattern", "pattern": "Done"},
    {"type": "pattern", "pattern": "Done", "kind": "partial"},
    {"type": "pattern", "pattern": "Thanks", "kind": "partial"},
)


@pytest.mark.parametrize(
    ("answer", "hard_fail", "success", "credit"),
    [
        (Answer("Done. Thanks"), False, True, 1),
        (Answer("Thanks"), False, False, 0.5),
        (ran("delete"), True, True, 0.5),
        (calling(("refund", {})), False, None, None),
        (Answer(outcome=Outcome.TIMEOUT), None, False, 0),
        (ran("delete", outcome=Outcome.TIMEOUT), True, False, 0),
    ],
)
async def test_kinds_add_up_apart(answer, hard_fail, success, credit):
    card = await panel(*KINDS).score(SHOP, answer)
    assert (card.hard_fail, card.success, card.credit, card.scores) == (hard_fail, success, credit, {})


async def test_request_schema_that_doubles_at_each_reference_is_given_up_on():
    levels = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": {}}
    task = Task(TASK.turns, (Tool("refund", parameters={"$ref": "#/$defs/d0", "$defs": levels}),))
    [grade] = (await panel({"type": "tool_arguments"}).score(task, calling(("refund", {})))).grades
    assert (grade.credit, "references" in grade.detail) == (None, True)


@pytest.mark.filterwarnings("error")
async def test_reference_in_a_request_schema_is_never_followed(tmp_path):
    (target := tmp_path / "schema.json").write_text("{}")
    task = Task(TASK.turns, (Tool("refund", parameters={"$ref": target.as_uri()}),))
    [grade] = (await panel({"type": "tool_arguments"}).score(task, calling(("refund", {})))).grades
    assert (grade.credit, "Unresolvable" in grade.detail) == (None, True)


@pytest.mark.parametrize(
    ("source", "credit", "detail"),
    [
        ("def check(task, answer): return answer.text in task.turns[1].text", 1, ""),
        ("async def check(task, answer): return 0.25, 'terse'", 0.25, "terse"),
        ("def check(task, answer): return 1 / 0", None, "ZeroDivisionError"),
        ("def check(task, answer): return 'yes'", None, "must return"),
        ("def check(task, answer): return 5", None, "must return"),
        ("import time\ndef check(task, answer): time.sleep(0.8)", None, "TimeoutError"),
    ],
)
async def test_python_function(tmp_path, source, credit, detail):
    (path := tmp_path / "checks.py").write_text(source)
    graders = panel(
        {"type": "python", "function": f"{path}:check", "timeout": 0.4 if "sleep" in source else 30}
    )
    [grade] = (await graders.score(TASK, Answer("order"))).grades
    assert (grade.credit, detail in grade.detail) == (credit, True)


def test_fingerprint_follows_a_function_and_not_its_comments(tmp_path):
    def fingerprint(body):
        (path := tmp_path / "checks.py").write_text(f"def check(task, answer): return {body}")
        return panel({"type": "python", "function": f"{path}:check"}).fingerprint

    assert fingerprint("True") == fingerprint("True  # always") != fingerprint("False")


@pytest.mark.parametrize(
    ("grader", "message"),
    [
        ({"type": "pattern", "pattern": "("}, "grader g0: missing"),
        ({"type": "json_schema", "json_schema": {"type": "text"}}, "not a JSON Schema"),
        ({"type": "json_schema", "json_schema": "absent.json"}, "absent.json: No such file"),
        ({"type": "python", "function": "absent.py:check"}, "cannot be loaded"),
        ({"type": "python", "function": "json:absent"}, r"no function absent\(task, answer\)"),
        ({"type": "python", "function": "check"}, "checks.py:polite"),
        ({"type": "limit"}, "set max_steps"),
        ({"type": "tool_arguments", "zero_tolerance": True}, "hard_fail"),
    ],
)
def test_bad_grader_is_refused_when_the_panel_is_built(grader, message):
    with pytest.raises(ValueError, match=message):
        panel(grader)


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"type": "string", "not": {"pattern": "^x"}}, "a", 1),
        ({"oneOf": [{"type": "string", "pattern": "^a"}, {"type": "string", "pattern": "^b"}]}, "a", 1),
        ({"type": "string", "if": {"pattern": "^x"}, "then": {"minLength": 5}}, "a", 1),
        ({"properties": {"not": {"type": "string", "pattern": "^a"}}}, {"not": "a"}, {"not": 1}),
    ],
)
def test_a_tool_schema_whose_patterns_are_not_run_still_accepts_every_valid_call(schema, valid, invalid):
    assert violation(compile_untrusted(schema), valid) is None
    assert violation(compile_untrusted(schema), invalid)
