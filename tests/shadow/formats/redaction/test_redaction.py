import re

import pytest
from pydantic import ValidationError

from judges.transcript import Answer, Step, Task, Tool, ToolCall, Turn
from shadow.config.redaction import RedactionSettings
from shadow.formats.redaction.redactor import Redactor

PLACEHOLDER = r"\[\w+:[0-9a-f]{8}\]"
FILLER = "a1B2c3D4" * 3


def begin(**settings):
    return Redactor(RedactionSettings(**settings)).begin()


@pytest.mark.parametrize(
    ("label", "value"),
    [
        ("email", "jane.doe+shop@mail.example.co.uk"),
        ("email", "o'brien@example.com"),
        ("email", "josé@example.com"),
        ("email", "jane%40example.com"),
        ("phone", "(415) 555-0132"),
        ("phone", "1-415-555-0132"),
        ("phone", "415.555.0132"),
        ("phone", "+14155550132"),
        ("phone", "+44 20 7946 0958"),
        ("phone", "+44 (0)20 7946 0958"),
        ("phone", "020 7946 0958"),
        ("phone", "06 39 98 12 34"),
        ("card", "4111111111111111"),
        ("card", "5555-5555-5555-4444"),
        ("card", "3782 822463 10005"),
        ("api_key", "sk-proj-" + FILLER),
        ("api_key", "ghp_" + FILLER),
        ("api_key", "AKIA" + "A1" * 8),
        ("api_key", f"eyJ{FILLER}.{FILLER}.{FILLER}"),
        ("api_key", f"-----BEGIN RSA PRIVATE KEY-----\n{FILLER}\n-----END RSA PRIVATE KEY-----"),
    ],
)
def test_a_value_is_replaced_whole_and_its_surroundings_kept(label, value):
    for before, after in [("", ""), ("It is ", "."), ("'", "',"), ('{"a": "x\\n', '\\n"}'), ("请联系", "。")]:
        redacted = begin().text(before + value + after)
        assert re.fullmatch(re.escape(before) + rf"\[{label}:\w{{8}}\]" + re.escape(after), redacted), (
            redacted
        )


@pytest.mark.parametrize(
    "cued", ["call me on 4155550132", "Phone: 555-0132", f"Bearer {FILLER}", f'"api_key": "{FILLER}"']
)
def test_an_ambiguous_value_is_replaced_after_a_cue(cued):
    redacted = begin().text(cued)
    assert re.search(PLACEHOLDER, redacted)
    assert redacted.startswith(cued[:6])


@pytest.mark.parametrize(
    "text",
    [
        "order 4155550132, #W2378156 and 112-4839201-5938271",
        "ORD-415-555-0132 and order #4111111111111111",
        "4111111111111112 fails its check digit",
        "on 2026-03-14 10:22:31+01:00, 14.03.2026, 03/14/2026 or 01 02 2026 10:00",
        "call me on 2026-03-14",
        "at 1767225600000 or 20260314102231",
        "$1,234,567.89, 1 234 567,89 €, +12.50 and 0.4111111111111111",
        "550e8400-e29b-41d4-a716-446655440000 from 192.168.100.200, v1.22.333",
        "ISBN 978-0-306-40615-7, parcel 9400 1000 0000 0000 0000 00",
        "sk-learn-compatible-estimators, @jane, lodash@4.17.21, the bearer of bad news",
    ],
)
def test_order_numbers_dates_ids_and_prices_are_left_alone(text):
    redaction = begin()
    assert redaction.text(text) == text


def test_one_value_gets_one_placeholder_everywhere_in_any_spelling():
    redaction = begin()
    tool = Tool("mail", "Copies jane@example.com", {"default": "jane@example.com"})
    task = redaction.task(Task((Turn("user", "Jane@Example.com +1 (415) 555-0132"),), (tool,)))
    email, phone = task.turns[0].text.split()
    call = ToolCall("notify", {"to": ["jane@example.com", 4155550132], "jane@example.com": True, "n": 7})
    answer = Answer(
        "415.555.0132", tool_calls=(call,), steps=(Step(call, "4155550132"),), error="JANE@example.com"
    )
    clean = ToolCall("notify", {"to": [email, phone], email: True, "n": 7})
    assert redaction.answer(answer) == Answer(
        phone, tool_calls=(clean,), steps=(Step(clean, phone),), error=email
    )
    assert task.tools == (Tool("mail", f"Copies {email}", {"default": email}),)
    assert redaction.text("john@example.com") != email


def test_a_fields_name_is_a_cue():
    call = ToolCall("save", {"phone_number": "4155550199", "order": "4155550100"})
    arguments = begin().answer(Answer(tool_calls=(call,))).tool_calls[0].arguments
    assert re.fullmatch(PLACEHOLDER, arguments["phone_number"])
    assert arguments["order"] == "4155550100"


def test_placeholders_tell_neither_who_spoke_first_nor_the_value():
    samples = [begin().text("a@example.com b@example.com").split() for _ in range(40)]
    assert {first < second for first, second in samples} == {True, False}
    assert len({first for first, _ in samples}) > 1


def test_users_choose_the_built_in_kinds_and_add_their_own():
    redaction = begin(builtin=["card"], patterns={"patient": r"MRN (?P<value>\d+)", "code": r"\d{3}-[a-z]+"})
    redacted = redaction.text("MRN 123-secret, a@example.com")
    assert re.fullmatch(rf"MRN {PLACEHOLDER}, a@example.com", redacted)


@pytest.mark.parametrize("pattern", ["(", r"\d*"])
def test_a_pattern_that_cannot_work_is_refused_on_load(pattern):
    with pytest.raises(ValidationError, match="patterns"):
        RedactionSettings(patterns={"id": pattern})


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "a.",
        "a@",
        "a'",
        "1",
        "1 ",
        "+1",
        "sk-",
        "eyJ-",
        "\\n",
        "bearer ",
        "123456 x",
        "://a:",
        "token=",
        "password ",
        "a%40a.",
    ],
)
def test_hostile_text_is_scanned_to_its_end(unit):
    """A quadratic pattern would take ten billion steps here."""
    ending = f", jane@example.com, 415-555-0132, Bearer sk-{FILLER}"
    assert len(re.findall(PLACEHOLDER, begin().text(unit * (100_000 // len(unit)) + ending))) == 3


def test_a_text_is_redacted_alike_whatever_earlier_samples_held():
    texts = ["I am ada@example.com", "02079460958", "Call +44 20 7946 0958", "02079460958"]
    redactor = Redactor(RedactionSettings())
    first, second = (list(map(redactor.begin(b"key").text, texts)) for _ in range(2))
    assert first == second
    assert [redacted == text for redacted, text in zip(first, texts, strict=True)] == [
        False,
        True,
        False,
        False,
    ]
