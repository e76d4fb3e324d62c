"""Real agent servers and their real clients, through `shadow run`, in front of a scripted model.

Each conversation tracks an order, asks for a refund, answers the interrupt and asks for a recap.
"""

import json
from collections import Counter
from contextlib import ExitStack, closing

import pytest

from tests.absent import ROOT
from tests.frameworks import scenario, script
from tests.frameworks.frameworks import FRAMEWORKS, Processes
from tests.harness import Services, Shadow

each_twin = pytest.mark.parametrize("twin", ["twin", "shared"])
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module", params=FRAMEWORKS, ids=lambda framework: framework.name)
def framework(request):
    return request.param


@pytest.fixture(scope="module")
def results(framework, tmp_path_factory):
    folder = tmp_path_factory.mktemp(framework.name)
    print(f"The logs are in {folder}")
    with ExitStack() as stack:
        services = stack.enter_context(closing(Services()))
        processes = stack.enter_context(closing(Processes(framework, folder)))
        shadow = stack.enter_context(closing(Shadow(folder)))
        return scenario.run(framework, processes, shadow, services)


def order_of(pair):
    """Finds the order that a pair is about. Only its conversation's first turn names it."""
    questions = " ".join(turn["text"] for turn in pair["task"]["turns"] if turn["role"] == "user")
    named = script.ORDER.search(questions)
    assert named, f"The task lacks its history: {pair['task']}"
    return named[0]


def substance(side):
    """Returns what a side did, without the ids that differ on every run."""
    return {
        "outcome": side["outcome"],
        "text": side["text"],
        "calls": [(call["name"], call["arguments"]) for call in side["tool_calls"]],
        "steps": [
            (step["call"]["name"], step["call"]["arguments"], step["result"]) for step in side["steps"]
        ],
        "tokens": (side["input_tokens"], side["output_tokens"]),
    }


def test_customers_get_productions_answers(results):
    for number, replies in results.replies.items():
        assert replies == [reply for _, reply in script.conversation(number)]


def test_about_half_of_the_conversations_are_sampled_and_each_is_whole(results, framework):
    pairs = results.pairs["twin"]
    samples = Counter((order_of(pair), pair["session"]) for pair in pairs)
    assert set(samples.values()) == {framework.samples_per_conversation}
    assert len({session for _, session in samples}) == len(samples)
    # That is over four standard deviations either way.
    assert 0.25 < len(samples) / len(results.replies) < 0.75
    assert (results.status["stages"]["sampled"], results.status["dropped"]) == (len(pairs), {})


def test_the_stored_answers_are_those_that_customers_got(results, framework):
    by_order = {}
    for pair in results.pairs["twin"]:
        by_order.setdefault(order_of(pair), []).append(pair["production"])
    for order, answers in by_order.items():
        finished = [answer for answer in answers if answer["outcome"] == "answered"]
        heard = [reply for reply in results.replies[int(order[1:])] if reply]
        assert [answer["text"] for answer in finished] == heard
        assert tuple(step["call"]["name"] for step in finished[0]["steps"]) == framework.steps
        waiting = [answer["outcome"] for answer in answers if answer not in finished]
        assert waiting == (["interrupted"] if framework.server else ["tool_call", "tool_call"])


def test_judges_see_the_history(results):
    assert {pair["production"]["scores"]["correctness"] for pair in results.pairs["twin"]} == {5}


@each_twin
def test_a_twins_answers_equal_productions(results, twin):
    assert len(results.pairs[twin]) == results.status["stages"]["sampled"]
    for pair in results.pairs[twin]:
        assert substance(pair["candidate"]) == substance(pair["production"])


@each_twin
def test_a_twin_is_promoted(results, twin):
    verdict = results.verdicts[twin]
    assert (verdict["verdict"], verdict["holds"]) == ("promote", [])


def test_productions_threads_hold_only_what_customers_said(results, framework):
    kinds = ["question", "call", "result", "answer"] * 2 + ["question", "answer"]
    assert results.later_recaps == {number: script.recap(f"A{number}", kinds) for number in results.replies}
    if framework.server is None:
        # A chain's first request names no earlier one, so it is replayed as it came.
        chained_calls = len(results.replies) * (framework.samples_per_conversation - 1)
        assert results.chained_responses == dict.fromkeys(scenario.BUILDS, 0) | {"production": chained_calls}


@pytest.mark.parametrize("saboteur", ["forgetful", "botching"])
def test_a_saboteur_is_blocked_for_its_answers(results, saboteur):
    verdict = results.verdicts[saboteur]
    blocked = [name for name, metric in verdict["metrics"].items() if metric["state"] == "blocked"]
    assert (verdict["verdict"], blocked) == ("block", ["correctness"]), verdict


def test_the_docs_give_the_config_that_was_run(framework):
    page = (ROOT / "docs" / "frameworks.md").read_text()
    for key, value in framework.sampling.items():
        assert f"`{key} = {json.dumps(value)}`" in page
