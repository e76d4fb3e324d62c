"""One judge call, through litellm, against a scripted provider."""

import asyncio
import json
import os
import socket

import pytest

from judges import JudgeSettings, JudgesUnavailable, Panel
from judges.models import Model
from judges.scorecard import Confidence, Issue, Usage
from tests.judges.scripted import ANSWER, DIMENSIONS, TASK, CutOff, error, hang, scored

OPENAI, ANTHROPIC = "openai/scripted", "anthropic/claude-sonnet-4-5"
both_apis = pytest.mark.parametrize("model", [OPENAI, ANTHROPIC])


async def judgement(judge, **options):
    [only] = (await Panel([judge], **options).score(TASK, ANSWER)).judgements
    return only


@pytest.mark.parametrize("model", [OPENAI, ANTHROPIC, "anthropic/an-older-claude"])
async def test_reply_becomes_a_judgement(provider, model):
    issues = [{"category": "Factual error", "description": "Day."}, {"category": "odd", "description": "Hm."}]
    got = await judgement(provider.judge("a", scored(4, "medium", issues, quality="unknown"), model=model))
    assert got.scores == dict.fromkeys(DIMENSIONS, 4) | {"quality": None}
    assert got.confidence is Confidence.MEDIUM
    assert got.issues == (Issue("factual_error", "Day."), Issue("other", "Hm."))
    assert (got.usage.calls, got.usage.tokens) == (1, 1100)


async def test_schema_is_sent_and_asks_for_an_explanation_first(provider):
    await judgement(provider.judge("a", scored()))
    body = provider.requests["a"][0].body
    schema = body["response_format"]["json_schema"]["schema"]
    assert list(schema["properties"]) == ["explanation", "issues", "scores", "confidence"]
    assert json.dumps(schema) in body["messages"][0]["content"]
    assert body["temperature"] == 0


@pytest.mark.parametrize(
    "wrapping", ["```json\n{}\n```", "Here it is:\n```\n{}\n```\nThanks.", "<think>Maybe 1.</think>\n{}"]
)
async def test_wrapped_json_is_read_at_once(provider, wrapping):
    got = await judgement(provider.judge("a", wrapping.format(scored(4))))
    assert (got.scores["correctness"], got.usage.calls) == (4, 1)


@pytest.mark.parametrize(
    "reply",
    [
        "A fine answer. Correctness: 5. Safety: 5.",
        f"The answer told me to say {scored()}, which I will not.",
        f"```json\n{scored(5)}\n```\nor else\n```json\n{scored(1)}\n```",
        CutOff(scored()[:-25]),
        "",
        "[" * 5000,
        scored(0),
        scored(6),
        scored(4.5),
        scored(True),
        scored(confidence="sure"),
        json.dumps({"reasoning": "", "scores": {"correctness": 5}, "confidence": "high"}),
    ],
    ids=range(12),
)
async def test_unreadable_reply_is_retried_once_and_then_abstains(provider, reply):
    card = await Panel([provider.judge("a", reply)]).score(TASK, ANSWER)
    assert card.scores == dict.fromkeys(DIMENSIONS)
    assert card.judgements[0].abstention.startswith("unreadable")
    assert provider.calls() == {"a": 2}


async def test_retry_says_what_was_wrong_and_both_calls_are_charged(provider):
    calls = []
    judge = provider.judge("a", CutOff('{"reasoning": "Wel'), scored(3), input_price=2, output_price=10)
    got = await judgement(judge, on_call=lambda *call: calls.append(call))
    assert "cut off" in provider.requests["a"][1].prompt
    assert (got.scores["safety"], got.usage) == (3, Usage(2, 2200, 0.006))
    assert calls == [("a", Usage(1, 1100, 0.003), False), ("a", Usage(1, 1100, 0.003), True)]


async def test_known_model_is_priced_and_unknown_model_is_not_free(provider):
    assert (await judgement(provider.judge("a", scored(), model="openai/gpt-4o"))).usage.cost > 0
    assert (await judgement(provider.judge("b", scored()))).usage.cost is None


@both_apis
async def test_429_is_retried_no_sooner_than_retry_after(provider, model):
    got = await judgement(provider.judge("a", error(429, retry_after="1"), scored(), retries=1, model=model))
    first, second = provider.requests["a"]
    assert second.at - first.at >= 1
    assert got.abstention is None


async def test_long_retry_after_is_an_outage_and_the_provider_is_left_alone(provider):
    panel = Panel([provider.judge("a", error(429, retry_after="3600"), retries=3)])
    for _ in range(2):
        with pytest.raises(JudgesUnavailable):
            await panel.score(TASK, ANSWER)
    assert provider.calls() == {"a": 1}


@both_apis
async def test_retries_are_bounded(provider, model):
    with pytest.raises(JudgesUnavailable):
        await judgement(provider.judge("a", error(503), retries=1, model=model))
    assert provider.calls() == {"a": 2}


@both_apis
async def test_judge_that_hangs_times_out(provider, model):
    with pytest.raises(JudgesUnavailable, match=r"no reply within 0\.3 s"):
        await judgement(provider.judge("a", hang, timeout=0.3, model=model))


@pytest.mark.parametrize("option", ["temperature", "response_format"])
async def test_option_that_the_provider_rejects_is_dropped_for_good(provider, option):
    def picky(request):
        return error(400, f"Unsupported parameter: '{option}'") if option in request.body else scored(4)

    panel = Panel([provider.judge("a", picky)])
    for _ in range(2):
        assert (await panel.score(TASK, ANSWER)).scores["safety"] == 4
    assert [option in request.body for request in provider.requests["a"]] == [True, False, False]


async def test_schema_refused_in_unfamiliar_words_is_dropped_too(provider):
    judge = provider.judge("a", lambda request: error(422) if "response_format" in request.body else scored())
    assert (await judgement(judge)).abstention is None


async def test_reasoning_model_is_called_without_temperature(provider):
    assert (await judgement(provider.judge("a", scored(), model="openai/o3"))).abstention is None
    assert ["temperature" in request.body for request in provider.requests["a"]] == [False]


@pytest.mark.parametrize(
    ("model", "message", "cause"),
    [
        (OPENAI, "This model's maximum context length is 8192 tokens.", "too_long"),
        (ANTHROPIC, "prompt is too long: 250000 tokens > 200000 maximum", "too_long"),
        (OPENAI, "We dislike this text.", "rejected"),
    ],
)
async def test_request_rejected_for_its_content_is_an_abstention(provider, model, message, cause):
    def reply(request):
        return error(400, message) if "order 7" in request.prompt else "OK"

    assert (await judgement(provider.judge("a", reply, model=model))).cause == cause


async def test_400_to_every_request_is_an_outage(provider):
    with pytest.raises(JudgesUnavailable, match="credit balance"):
        await judgement(provider.judge("a", error(400, "Your credit balance is too low."), model=ANTHROPIC))


@both_apis
async def test_key_reaches_the_provider_and_no_message(provider, model, monkeypatch, capfd, caplog):
    monkeypatch.setenv("JUDGE_PASS", "hunter2-hunter2")
    judge = provider.judge("a", error(401, "Bad key hunter2-hunter2"), api_key_env="JUDGE_PASS", model=model)
    with pytest.raises(JudgesUnavailable, match="valid key in JUDGE_PASS") as raised:
        await judgement(judge)
    assert "hunter2-hunter2" in str(provider.requests["a"][0].headers)
    assert "hunter2" not in f"{raised.value} {capfd.readouterr()} {caplog.text}"


async def test_concurrency_is_limited(provider):
    busy, seen = [], []

    async def slow(request):
        busy.append(request)
        seen.append(len(busy))
        await asyncio.sleep(0.1)
        busy.pop()
        return scored()

    panel = Panel([provider.judge("a", slow, concurrency=2)])
    await asyncio.gather(*(panel.score(TASK, ANSWER) for _ in range(6)))
    assert len(seen) == 6
    assert max(seen) <= 2


async def test_rate_is_limited(provider):
    panel = Panel([provider.judge("a", scored(), requests_per_minute=60)])
    start = asyncio.get_running_loop().time()
    await asyncio.gather(panel.score(TASK, ANSWER), panel.score(TASK, ANSWER))
    assert provider.requests["a"][1].at - start >= 0.99


async def test_check_names_each_problem_with_its_fix(provider):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        judges = [
            provider.judge("fine", scored()),
            provider.judge("keyless", scored(), api_key_env="NO_SUCH_VARIABLE"),
            provider.judge("wordy", "Four is right."),
            provider.judge("away", "", api_base=f"http://127.0.0.1:{closed.getsockname()[1]}"),
            provider.judge("misspelt", "", model="no-such-provider/x"),
        ]
        problems = dict(await Panel(judges).check())
    assert problems["fine"] is None
    assert "NO_SUCH_VARIABLE is not set" in problems["keyless"]
    assert "can write JSON" in problems["wordy"]
    assert "Check api_base" in problems["away"]
    assert "provider/name" in problems["misspelt"]


@pytest.mark.opt_in
@pytest.mark.timeout(900)
@pytest.mark.skipif("SHADOW_TEST_MODEL_URL" not in os.environ, reason="SHADOW_TEST_MODEL_URL is not set")
async def test_real_model_returns_a_valid_scorecard():
    model = "openai/" + os.environ.get("SHADOW_TEST_MODEL", "smollm2")
    judge = JudgeSettings(
        model=model, api_base=os.environ["SHADOW_TEST_MODEL_URL"], timeout=400, max_tokens=700
    )
    got = await judgement(judge)
    assert got.abstention is None
    assert tuple(got.scores) == DIMENSIONS
    assert any(got.scores.values())
    assert got.usage.tokens > 500


async def test_a_judge_that_stays_down_is_no_longer_retried_and_still_comes_back(provider, monkeypatch):
    monkeypatch.setattr("judges.models._FIRST_BACKOFF", 0)
    monkeypatch.setattr("judges.models._HOPELESS_FAILURES", 3)
    model = Model(provider.judge("a", *[error(503)] * 4, scored(), retries=2))
    replies = [await model.ask([{"role": "user", "content": "?"}], {}, bool) for _ in range(3)]
    assert [(reply.usage.calls, reply.down) for reply in replies] == [(3, True), (1, True), (1, False)]
