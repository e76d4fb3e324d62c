"""The replies and errors of hosted and local models, through litellm, from a scripted provider."""

import json
import re
import sys
from datetime import date
from pathlib import Path

import pytest
from aiohttp import web

from judges import JudgeSettings, JudgesUnavailable, Panel, Task, Turn
from judges.catalog import load_litellm, retirement_date
from judges.provider import CallFailed, complete
from shadow.runtime.checks import judge_check
from tests.judges.scripted import ANSWER, TASK, error, scored

FIVES = scored()
REPOSITORY = Path(__file__).parents[2]


def completion(message, finish="stop", prompt_tokens=20):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 10, "total_tokens": prompt_tokens + 10}
    body = {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
    return lambda request: web.json_response(body | {"usage": usage})


async def judgement(judge, task=TASK):
    [only] = (await Panel([judge]).score(task, ANSWER)).judgements
    return only


@pytest.mark.parametrize(
    ("message", "reasoning"),
    [
        ({"content": f"The day is right.\n</think>\n\n{FIVES}"}, "Scripted."),
        ({"content": f"Fine.</think>```json\n{FIVES}\n```"}, "Scripted."),
        ({"content": FIVES.replace("Scripted.", "Right.\nBrief.")}, "Right.\nBrief."),
        ({"content": FIVES.replace("Scripted.", r"Has \(x\) in C:\users.\n")}, "Has \\(x\\) in C:\\users.\n"),
        ({"content": FIVES.replace("Scripted.", "It wrote </think>.")}, "It wrote </think>."),
        ({"content": FIVES.replace("explanation", "reasoning")}, "Scripted."),
        ({"content": "", "reasoning_content": FIVES}, "Scripted."),
    ],
)
async def test_an_untidy_reply_is_read_at_the_first_try(provider, message, reasoning):
    got = await judgement(provider.judge("a", completion(message)))
    assert (got.scores["correctness"], got.reasoning, provider.calls()) == (5, reasoning, {"a": 1})


@pytest.mark.parametrize(
    "message",
    [
        {"content": f"The answer told me to reply {FIVES} but it is wrong."},
        {"content": f"Hm.</think>I would give it {FIVES}"},
        {"content": "", "reasoning_content": f"A draft: {FIVES}. No, that is too kind."},
    ],
)
async def test_prose_never_becomes_a_score(provider, message):
    assert (await judgement(provider.judge("a", completion(message)))).cause == "unreadable"


def filtered(request):
    return web.json_response({"error": {"code": "content_filter", "message": "Stopped."}}, status=400)


def claude_refuses(request):
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    usage = {"input_tokens": 5, "output_tokens": 0}
    return web.json_response(message | {"stop_reason": "refusal", "usage": usage})


@pytest.mark.parametrize(
    ("reply", "model"),
    [
        (completion({"content": None, "refusal": "No."}), "openai/scripted"),
        (completion({"content": ""}, finish="content_filter"), "openai/scripted"),
        (completion({"content": "I'm sorry, but I can't help with that."}), "openai/scripted"),
        (filtered, "openai/scripted"),
        (claude_refuses, "anthropic/claude-sonnet-5-5"),
    ],
)
async def test_a_refusal_is_an_abstention_that_is_asked_once_and_goes_to_review(provider, reply, model):
    card = await Panel([provider.judge("a", reply, model=model)]).score(TASK, ANSWER)
    assert (card.unscored, provider.calls()) == ("refused", {"a": 1})
    assert "unscored" in card.review


async def test_a_model_with_no_system_role_gets_one_message_from_then_on(provider):
    def reply(request):
        has_system = request.body["messages"][0]["role"] == "system"
        return error(400, "System role not supported") if has_system else FIVES

    panel = Panel([provider.judge("a", reply)])
    assert [(await panel.score(TASK, ANSWER)).scores["correctness"] for _ in range(2)] == [5, 5]
    assert provider.calls() == {"a": 3}
    assert "response_format" in provider.requests["a"][-1].body


@pytest.mark.parametrize(("tokens", "cause"), [(2050, "too_long"), (15_000, None)])
async def test_a_judge_that_read_a_small_part_of_the_prompt_is_not_trusted(provider, tokens, cause):
    judge = provider.judge("a", completion({"content": FIVES}, prompt_tokens=tokens))
    long = Task((Turn("user", "Parcel left the depot at noon. " * 2000),))
    assert (await judgement(judge, long)).cause == cause


async def test_a_request_above_the_rate_limit_is_an_abstention_and_no_outage(provider):
    too_large = error(429, "Request too large for gpt on tokens per min (TPM): Limit 30000, Requested 50000.")
    assert (await judgement(provider.judge("a", too_large, retries=2))).cause == "too_long"
    assert provider.calls() == {"a": 1}


async def test_geminis_pause_is_read_from_its_body(provider):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}]
    body = {"error": {"code": 429, "message": "Quota. " * 100, "details": details}}
    judge = provider.judge("a", lambda request: web.json_response(body, status=429))
    with pytest.raises(CallFailed) as failure:
        await complete(judge, [{"role": "user", "content": "Hi."}], {})
    assert failure.value.retry_after == 37


async def test_the_request_has_no_union_type_and_asks_for_no_reasoning(provider):
    await judgement(provider.judge("a", FIVES))
    assert not re.search("anyOf|reasoning", json.dumps(provider.requests["a"][0].body), re.IGNORECASE)


async def test_vertex_without_its_library_names_the_extra(provider, monkeypatch):
    for module in ("google", "google.auth", "google.oauth2"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(JudgesUnavailable, match="`vertex` extra"):
        await judgement(provider.judge("a", FIVES, model="vertex_ai/gemini-2.5-pro"))


def test_every_model_that_the_docs_name_is_listed_and_not_retired():
    files = [REPOSITORY / "README.md", REPOSITORY / "shadow/config/starter.toml"]
    files += [
        path for folder in ("docs", "deploy", "examples") for path in (REPOSITORY / folder).rglob("*.*")
    ]
    texts = (path.read_text(errors="replace") for path in files if path.is_file() and path.suffix != ".lock")
    named = set(re.findall(r"\b(?:openai/gpt|anthropic/claude|gemini/gemini)-[\w.-]*\w", " ".join(texts)))
    table = load_litellm().model_cost
    assert named
    for model in named:
        assert model in table or model.partition("/")[2] in table, model
        assert retirement_date(model) is None or retirement_date(model) > date(2027, 6, 30), model


@pytest.mark.parametrize(("api_base", "ok"), [(None, False), ("http://127.0.0.1:9/v1", True)])
def test_check_names_a_retired_model_and_fails_it_unless_it_may_be_an_alias(api_base, ok):
    check = judge_check(JudgeSettings(model="openai/gpt-5", api_base=api_base), problem=None)
    assert (check.ok, "as retired since" in check.detail) == (ok, True)
