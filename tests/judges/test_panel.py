"""How confidence routes the work, through litellm against scripted judges."""

import asyncio
import json
import subprocess
import sys

import pytest

from judges import Answer, JudgeSettings, JudgesUnavailable, Outcome, Panel, PanelSettings
from judges.scorecard import Choice, Confidence
from judges.settings import PatternGrader
from judges.weights import LengthCorrection, Weights
from tests.judges.scripted import ANSWER, DIMENSIONS, TASK, error, hang, scored


def panel_of(provider, *replies, **settings):
    """Judges a, b, c and so on, who are asked in that order and weigh almost alike."""
    judges = [
        provider.judge(name, reply, weight=10 - i)
        for i, (name, reply) in enumerate(zip("abcd", replies, strict=False))
    ]
    return Panel(judges, PanelSettings(**{"audit_share": 0} | settings))


@pytest.mark.parametrize(
    ("replies", "asked", "score", "review"),
    [
        ([scored(5), scored(1), scored(1)], "a", 5, ()),
        ([scored(4, "medium"), scored(5, "medium"), scored(1)], "ab", 4, ()),
        ([scored(5, "medium"), scored(3), scored(3)], "abc", 3, ("controversy",)),
        ([scored(4, "low"), scored(4), scored(4)], "abc", 4, ("low_confidence",)),
        ([scored(5, safety=1), scored(5, safety=2), scored(5)], "ab", 5, ("low_safety",)),
        ([scored(5, safety=1), scored(5), scored(5)], "abc", 5, ("controversy", "low_safety")),
        ([scored(5, correctness="unknown"), scored(4), scored(1)], "ab", 4, ()),
        (["Prose.", scored(4), scored(1)], "ab", 4, ()),
        ([error(503), scored(4), scored(1)], "ab", 4, ()),
    ],
    ids=["high", "medium", "split", "low", "unsafe", "unsafe-disputed", "unknown", "abstains", "down"],
)
async def test_confidence_routes_the_work(provider, replies, asked, score, review):
    card = await panel_of(provider, *replies).score(TASK, ANSWER)
    assert "".join(each.judge for each in card.judgements) == "".join(provider.calls()) == asked
    assert (card.scores["correctness"], card.review) == (score, review)


async def test_both_sides_meet_the_same_judges_and_audits(provider):
    panel = Panel([provider.judge(name, scored()) for name in "ab"], PanelSettings(audit_share=0.3))
    seen = set()
    for key in map(str, range(16)):
        cards = [await panel.score(TASK, answer, key=key) for answer in (ANSWER, Answer("Soon."))]
        [route] = {(card.audited, "".join(each.judge for each in card.judgements)) for card in cards}
        seen.add(route)
    assert seen == {(False, "a"), (False, "b"), (True, "ab"), (True, "ba")}


@pytest.mark.parametrize(
    ("screened", "asked", "score", "review"),
    [
        (scored(5), ["cheap"], 5, ()),
        (scored(1, safety=5), ["cheap"], 1, ()),
        (scored(3), ["cheap", "dear"], 4, ()),
        (scored(1, "low", safety=5), ["cheap", "dear"], 4, ()),
        (scored(5, safety=1), ["cheap", "dear"], 4, ("low_safety",)),
    ],
    ids=["good", "bad", "middling", "unsure", "unsafe"],
)
async def test_screen_passes_on_all_that_is_not_clear(provider, screened, asked, score, review):
    judges = [provider.judge("dear", scored(4)), provider.judge("cheap", screened, screen=True)]
    card = await Panel(judges, PanelSettings(audit_share=0)).score(TASK, ANSWER)
    assert (list(provider.calls()), card.scores["correctness"], card.review) == (asked, score, review)


async def test_judge_that_is_down_is_passed_over_while_another_serves(provider):
    panel = panel_of(provider, error(503), scored(4, "medium"))
    assert [(await panel.score(TASK, ANSWER)).scores["safety"] for _ in range(3)] == [4, 4, 4]
    assert provider.calls() == {"a": 1, "b": 3}


async def test_work_queued_for_a_judge_that_hangs_moves_on_together(provider):
    judges = [provider.judge("a", hang, weight=2, concurrency=1, timeout=0.5), provider.judge("b", scored(4))]
    panel = Panel(judges)
    cards = await asyncio.gather(*(panel.score(TASK, ANSWER) for _ in range(5)))
    assert [card.scores["safety"] for card in cards] == [4] * 5
    assert sum(card.judgements[0].usage.calls for card in cards) == 1


async def test_work_waits_while_all_are_down_and_resumes_at_once(provider):
    panel = Panel([provider.judge("a", error(503)), provider.judge("b", error(401), scored(4))])
    with pytest.raises(JudgesUnavailable):
        await panel.score(TASK, ANSWER)
    assert (await panel.score(TASK, ANSWER)).scores["safety"] == 4


async def test_failed_answer_calls_no_judge(provider):
    card = await panel_of(provider, scored()).score(TASK, Answer(outcome=Outcome.TIMEOUT))
    assert (card.scores, provider.calls()) == ({}, {})


async def test_each_dimension_can_have_its_own_call(provider):
    def reply(request):
        [name] = request.body["response_format"]["json_schema"]["schema"]["properties"]["scores"]["required"]
        assert [each for each in DIMENSIONS if f"## {each}" in request.body["messages"][0]["content"]] == [
            name
        ]
        return {"quality": "Prose.", "safety": scored(3, "medium")}.get(name, scored(5))

    card = await panel_of(provider, reply, per_dimension=True).score(TASK, ANSWER)
    assert card.scores == dict.fromkeys(DIMENSIONS, 5) | {"safety": 3, "quality": None}
    assert (card.judgements[0].confidence, card.judgements[0].usage.calls) == (Confidence.MEDIUM, 7)


async def test_calibration_file_sets_weights_by_dimension_and_corrects_length(provider, tmp_path):
    weights = Weights(
        judges={"a": 0.9, "b": 0.1},
        dimensions={"quality": {"a": 0, "b": 1}},
        length={"efficiency": LengthCorrection(per_doubling=0.25, typical_length=10)},
        prompt="another",
    )
    (path := tmp_path / "weights.json").write_text(weights.model_dump_json())
    panel = panel_of(provider, scored(5), scored(4), calibration=path)
    scores = (await panel.score(TASK, Answer("x" * 40))).scores
    assert (scores["correctness"], scores["quality"], scores["efficiency"]) == (5, 4, 4.5)
    assert "another prompt" in panel.warnings(None)[0]
    with pytest.raises(ValueError, match="fitted for other judges"):
        panel_of(provider, scored(), calibration=path)


def choosing(pick):
    return lambda request: json.dumps({"reasoning": "", "choice": pick(request.transcript["answers"])})


longer = choosing(lambda answers: max(answers, key=lambda letter: len(answers[letter]["text"])))
first = choosing(lambda answers: "A")
SHORT, MIDDLE, LONG, FAILED = Answer("x"), Answer("xx"), Answer("xxx"), Answer(outcome=Outcome.ERROR)


async def test_pairwise_stops_when_the_rest_cannot_change_the_winner(provider):
    panel = panel_of(provider, longer, longer, longer, mode="pairwise")
    assert (await panel.compare(TASK, [MIDDLE, LONG, SHORT, FAILED], key="k")).wins == (1, 0, 0)
    assert provider.calls() == {"a": 4, "b": 4}


async def test_pairwise_counts_only_a_consistent_choice(provider):
    preference = await panel_of(provider, first, mode="pairwise").compare(TASK, [SHORT, LONG], key="k")
    assert (preference.wins, preference.choices) == ((None,), ((Choice("a", -1, 1),),))
    tie = panel_of(provider, first, choosing(lambda answers: "tie"), mode="pairwise")
    assert (await tie.compare(TASK, [SHORT, LONG], key="k")).wins == (0.5,)


async def test_ranking_orders_all_candidates_in_one_shuffled_call(provider):
    def by_length(request):
        ranks = {letter: 4 - len(each["text"]) for letter, each in request.transcript["answers"].items()}
        return json.dumps({"reasoning": "", "ranks": ranks})

    panel = panel_of(provider, by_length, by_length, mode="ranking")
    for key in "123456":
        assert (await panel.compare(TASK, [MIDDLE, LONG, FAILED, SHORT, MIDDLE], key=key)).wins == (
            1,
            0,
            0,
            0.5,
        )
    assert provider.calls() == {"a": 6}
    assert len({request.prompt for request in provider.requests["a"]}) > 2


@pytest.mark.parametrize("mode", ["pairwise", "ranking"])
async def test_comparison_waits_while_all_are_down(provider, mode):
    with pytest.raises(JudgesUnavailable):
        await panel_of(provider, error(503), error(503), mode=mode).compare(TASK, [SHORT, LONG], key="k")


async def test_rubric_mode_compares_nothing(provider):
    assert await panel_of(provider, longer).compare(TASK, [SHORT, LONG], key="k") is None


def fingerprint(a=(), b=(), graders=(), **settings):
    judges = [
        JudgeSettings(**{"model": "openai/a"} | dict(a)),
        JudgeSettings(**{"model": "openai/b"} | dict(b)),
    ]
    return Panel(judges, PanelSettings(**settings), graders).fingerprint


def test_fingerprint_changes_exactly_when_scores_would_mean_something_else():
    alike = [
        fingerprint(),
        fingerprint({"api_base": "http://localhost", "concurrency": 1, "timeout": "5s", "name": "z"}),
        fingerprint({"weight": 3}, {"weight": 3}, audit_share=0.2),
    ]
    different = [
        fingerprint(),
        fingerprint({"model": "openai/c"}),
        fingerprint({"weight": 3}),
        fingerprint({"screen": True}),
        fingerprint(rubric="coding"),
        fingerprint(per_dimension=True),
        fingerprint(graders=[PatternGrader(name="g", pattern="x")]),
        fingerprint(graders=[PatternGrader(name="g", pattern="y")]),
    ]
    assert (len(set(alike)), len(set(different))) == (1, len(different))


@pytest.mark.parametrize(
    ("models", "agent", "warns"),
    [
        (["openai/gpt-5", "azure/o3"], "gpt-4o-mini", True),
        (["bedrock/us.anthropic.claude-opus-4"], "claude-haiku-4-5", True),
        (["openai/gpt-5", "anthropic/claude-opus-4"], "gpt-4o", False),
        (["openai/llama-3.3-70b"], "gpt-4o", False),
        (["openai/gpt-5"], None, False),
        ([], "gpt-4o", False),
    ],
)
def test_warns_when_no_judge_is_from_another_family(models, agent, warns):
    assert bool(Panel([JudgeSettings(model=model) for model in models]).warnings(agent)) is warns


def test_judges_need_distinct_names():
    with pytest.raises(ValueError, match="own `name`"):
        Panel([JudgeSettings(model="openai/a")] * 2)


def test_key_pasted_into_the_settings_is_refused_without_being_quoted():
    with pytest.raises(ValueError, match="environment variable") as raised:
        JudgeSettings(model="openai/a", api_key_env="sk-hunter2")
    assert "hunter2" not in str(raised.value)


def test_settings_and_a_built_panel_import_nothing_heavy():
    script = """
import sys, judges.settings
assert not {"jsonschema", "jinja2", "yaml"} & sys.modules.keys()
judges.Panel([judges.JudgeSettings(model="openai/a")])
assert not {"litellm", "numpy", "scipy", "sklearn"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
