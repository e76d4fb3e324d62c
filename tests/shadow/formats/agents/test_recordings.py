"""Every recorded exchange of the real servers, whole, cut short and with its values replaced."""

import json
import random
from contextlib import suppress
from dataclasses import replace

import pytest

from judges import Outcome
from sampler import Ending
from shadow.core.skips import Cause, Skip, cause_of
from shadow.formats.bodies import parse
from shadow.formats.reader import Reader
from tests.shadow.formats.agents.exchanges import PROTOCOLS, recorded, runs
from tests.shadow.formats.wire import assert_storable

RUNS = {"langgraph": 25, "a2a": 8, "adk": 7, "agui": 5, "vercel": 5}
REPORT_TOKENS = ("langgraph", "adk")
ODD_VALUES = (None, True, -1, 1e300, "", "\ud800", [], {}, [[]], [None, {}], {"type": []}, ["a", "b"])

each_protocol = pytest.mark.parametrize("name", PROTOCOLS)


@each_protocol
def test_runs_are_recognised_and_all_else_is_a_free_skip(name):
    assert [Reader().agent_format(request).NAME for _, request, _ in runs(name)] == [PROTOCOLS[name]] * RUNS[
        name
    ]
    for _, request, _ in recorded(name):
        if not Reader().agent_format(request):
            with pytest.raises(Skip) as skip:
                Reader().task(request)
            assert cause_of(skip.value.reason) is Cause.FREE


@each_protocol
def test_each_run_has_its_own_text_steps_tokens_and_outcome(name):
    for case, request, response in runs(name):
        asked, answer = Reader().task(request).turns[-1], Reader().answer(request, response)
        assert asked.role == "user"
        if "error" in case:
            assert (asked.text, answer.outcome, answer.text) == ("boom", Outcome.ERROR, ""), case
            continue
        ran = [step.call.name for step in answer.steps]
        if "interrupt" in case:
            waiting = [] if name == "a2a" else [("refund", {"order_id": "9"})]
            assert (answer.outcome, ran) == (Outcome.INTERRUPTED, []), case
            assert [(call.name, call.arguments) for call in answer.tool_calls] == waiting
        else:
            assert (answer.outcome, answer.tool_calls) == (Outcome.ANSWERED, ()), case
            assert answer.text.count("QUALITY5") == 1
        if "tool" in case:
            (step,) = answer.steps
            assert (step.call.name, step.call.arguments) == ("lookup_order", {"order_id": "7"})
            assert "order 7 ships Friday" in step.result
            assert answer.text == f"Done: {step.result} QUALITY5"
        elif "resume" in case and name == "langgraph":
            assert (asked.text, ran, answer.text) == (
                "approved",
                ["refund"],
                "Done: refund 9: approved QUALITY5",
            )
        elif "second-turn" in case:
            assert (answer.text, ran) == ("Your name is Ada. QUALITY5", [])
        elif "interrupt" not in case:
            assert (answer.text, ran) == (f"Hello there, you said: {asked.text} QUALITY5", [])
        model_calls = 2 if "tool" in case else 1
        tokens = (20 * model_calls, 10 * model_calls) if name in REPORT_TOKENS else (None, None)
        assert (answer.input_tokens, answer.output_tokens) == tokens, case


@each_protocol
def test_a_cut_response_is_an_error_wherever_it_is_cut(name):
    for _, request, response in runs(name):
        for length in range(0, len(response.body), 397):
            cut = replace(response, body=response.body[:length], ending=Ending.CUT)
            assert Reader().answer(request, cut).outcome is Outcome.ERROR


@pytest.mark.parametrize("name", ["a2a", "adk", "agui", "vercel"])
def test_a_stream_that_closes_in_the_middle_of_its_text_is_an_error(name):
    streams = [run for run in runs(name) if run[2].body.startswith(b"data:") and b"QUALITY5" in run[2].body]
    assert streams
    for _, request, response in streams:
        closed = replace(response, body=response.body.partition(b"QUALITY5")[0].rpartition(b"data:")[0])
        assert Reader().answer(request, closed).error == "the stream ended before the run finished"


def spoiled(value, chance):
    if chance.random() < 0.04:
        return chance.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {key: spoiled(item, chance) for key, item in value.items()}
    return [spoiled(item, chance) for item in value] if isinstance(value, list) else value


def spoiled_body(body, chance):
    lines = []
    for line in body.decode().splitlines():
        prefix = "data: " if line.startswith("data: ") else ""
        value = parse(line.removeprefix(prefix))
        lines.append(line if isinstance(value, str) else prefix + json.dumps(spoiled(value, chance)))
    return "\n".join(lines).encode()


@each_protocol
def test_values_of_the_wrong_type_raise_nothing_but_a_skip(name):
    chance = random.Random(name)
    for _, request, response in runs(name) * (150 // RUNS[name]):
        with suppress(Skip):
            assert_storable(Reader().task(replace(request, body=spoiled_body(request.body, chance))))
        with suppress(Skip):
            assert_storable(
                Reader().answer(request, replace(response, body=spoiled_body(response.body, chance)))
            )
