"""Candidates that are a model or a prompt, in front of scripted providers."""

import asyncio
import json
import uuid
from dataclasses import replace

import pytest
import tomli_w
import yaml
from aiohttp import web
from typer.testing import CliRunner

from judges import Outcome, Price, Step, ToolCall
from sampler.messages import Request, Response, Sample
from shadow import cli
from shadow.candidates.case import Case
from shadow.candidates.factory import open_candidate
from shadow.cli.candidate_flags import CandidateFlags
from shadow.config import Config, load
from shadow.config.candidates import CandidateSettings
from shadow.core.errors import UserError
from shadow.core.skips import Skip
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.gate.comparisons import define_comparison
from shadow.reports.comparison_view import view_comparison
from shadow.reports.rendering import render
from tests.shadow.live.providers import CALLS, KEY, RULE, Providers, openai
from tests.shadow.live.rig import CHAT, ENOUGH, JSON, RIGHT, completion, sample
from tests.waiting import free_port

SYSTEM = f"You help Ana. {RULE}"
RESULTS = ["Ships on Friday.", "By post."]
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}, "additionalProperties": False}
PIXEL = "iVBORw0KGgoAAAANSUhEUg=="
IMAGE = f"data:image/png;base64,{PIXEL}"
TRANSLATED = ["anthropic", "gemini", "hosted_vllm"]


def chat_body(question="Where is order 7?", *, looked_up=True, **options):
    messages = [{"role": "developer", "content": SYSTEM}, {"role": "user", "content": question}]
    tools = [
        {"type": "function", "function": {"name": name, "parameters": SCHEMA, "strict": True}}
        for name, _ in CALLS
    ]
    body = {"model": "scripted", "messages": messages, "tools": tools, **options}
    if looked_up:
        called = openai(body, {"Authorization": f"Bearer {KEY}"})["choices"][0]["message"]
        messages.append(called)
        for call, result in zip(called["tool_calls"], RESULTS, strict=True):
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return body


def responses_body():
    asked = [{"type": "input_text", "text": "Where?"}, {"type": "input_image", "image_url": IMAGE}]
    items = [{"role": "user", "content": asked}, {"type": "reasoning", "id": "rs_1"}]
    for name, arguments in CALLS:
        items.append(
            {"type": "function_call", "call_id": name, "name": name, "arguments": json.dumps(arguments)}
        )
    for (name, _), result in zip(CALLS, RESULTS, strict=True):
        items.append({"type": "function_call_output", "call_id": name, "output": result})
    return {
        "model": "scripted",
        "instructions": SYSTEM,
        "input": items,
        "tools": [{"type": "function", "name": name, "parameters": SCHEMA} for name, _ in CALLS],
        "text": {"format": {"type": "json_schema", "name": "a", "schema": answer_schema()}},
        "store": False,
    }


def messages_body():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
    calls = [{"type": "tool_use", "id": name, "name": name, "input": args} for name, args in CALLS]
    results = [
        {"type": "tool_result", "tool_use_id": name, "content": [{"type": "text", "text": result}]}
        for (name, _), result in zip(CALLS, RESULTS, strict=True)
    ]
    return {
        "model": "scripted",
        "max_tokens": 100,
        "system": [{"type": "text", "text": SYSTEM, "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Where?"}, image]},
            {"role": "assistant", "content": calls},
            {"role": "user", "content": results},
        ],
        "tools": [{"name": name, "input_schema": SCHEMA} for name, _ in CALLS],
        "output_config": {"format": {"type": "json_schema", "schema": answer_schema()}},
    }


def answer_schema():
    return {"type": "object", "properties": {"arrival_day": {"type": "string"}}}


def pictured(url):
    return [{"type": "text", "text": "Where?"}, {"type": "image_url", "image_url": {"url": url}}]


def case_of(body, path=CHAT):
    request = Request("POST", path, (*JSON, ("X-User-Id", "ana")), json.dumps(body).encode())
    response = Response(200, JSON, json.dumps(completion()).encode(), 1.0)
    production = Reader().answer(replace(request, target=CHAT), response)
    captured = Sample(uuid.uuid4().hex, 0, "v1", request, response)
    return Case(captured.id, Reader().task(request), production, request, sample=captured)


async def ask(case, prices=None, **settings):
    candidate = CandidateSettings(**{"name": "new", "retry_for": 0.01} | settings)
    async with open_candidate(candidate, Reader(), Prices(prices or {})) as opened:
        return await opened.answer(case)


def reason(result):
    return result.reason if isinstance(result, Skip) else result.outcome


@pytest.fixture
def providers(services, monkeypatch):
    for maker in ("OPENAI", "ANTHROPIC"):
        for ending in ("API_KEY", "BASE_URL", "API_BASE"):
            monkeypatch.delenv(f"{maker}_{ending}", raising=False)
    monkeypatch.setenv("PROVIDER_KEY", KEY)
    providers = Providers()
    providers.url = services.serve(providers.app())
    return providers


@pytest.fixture
def write(tmp_path):
    def write(text, name=None):
        path = tmp_path / (name or uuid.uuid4().hex)
        path.write_text(text + "\n")
        return str(path)

    return write


@pytest.mark.parametrize("provider", ["openai", *TRANSLATED])
async def test_both_turns_of_a_tool_loop_reach_each_provider(providers, provider):
    first = await ask(case_of(chat_body(looked_up=False)), **providers.reach(provider))
    assert [(call.name, call.arguments) for call in first.tool_calls] == CALLS
    second = await ask(case_of(chat_body()), **providers.reach(provider))
    assert (second.text, second.input_tokens, second.output_tokens) == (" ".join(RESULTS), 20, 5)
    for headers in providers.headers:
        assert headers["X-Shadow"] == "1"
        assert "X-User-Id" not in headers


@pytest.mark.parametrize("provider", TRANSLATED)
@pytest.mark.parametrize("path", [CHAT, "/v1/responses", "/v1/messages"])
async def test_each_format_carries_its_tools_image_schema_and_prompt(providers, write, path, provider):
    wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": answer_schema()}}
    body = {
        CHAT: chat_body(pictured(IMAGE), response_format=wanted, user="ana", n=1),
        "/v1/responses": responses_body(),
        "/v1/messages": messages_body(),
    }[path]
    prompt = write(f"Be brief. {RULE}")
    answer = await ask(case_of(body, path), **providers.reach(provider), system_prompt_file=prompt)
    assert reason(answer) == "answered", answer
    assert answer.text == " ".join(RESULTS)
    sent = json.dumps(providers.bodies[-1])
    assert all(part in sent for part in (PIXEL, "arrival_day", "Be brief."))
    assert "You help Ana" not in sent


async def test_a_provider_of_the_same_format_gets_only_what_was_asked_changed(providers, write):
    body = chat_body(max_completion_tokens=50, top_k=3, mock_response="Mocked.")
    settings = providers.reach("openai") | {"model": None, "params": {"max_tokens": 9, "temperature": 0}}
    await ask(case_of(body), **settings, system_prompt_file=write("Ben"), replaces_file=write("Ana"))
    body["messages"][0]["content"] = f"You help Ben. {RULE}"
    assert providers.bodies == [body | {"max_completion_tokens": 9, "temperature": 0}]


async def test_a_twin_prompt_keeps_its_mark_for_caching(providers, write):
    body, settings = messages_body(), providers.reach("anthropic") | {"model": None}
    await ask(case_of(body, "/v1/messages"), **settings, system_prompt_file=write(SYSTEM))
    assert providers.bodies == [body]


async def test_a_passage_that_only_a_user_said_is_not_found(providers, write):
    files = {"system_prompt_file": write("New"), "replaces_file": write("order 7")}
    assert (
        reason(await ask(case_of(chat_body()), **providers.reach("openai"), **files)) == "passage_not_found"
    )
    assert not providers.bodies


@pytest.mark.parametrize(
    "options",
    [
        {"mock_response": "Mocked."},
        {"api_key": "another"},
        {"n": 3},
        {"frequency_penalty": 0.5},
        {"response_format": {"type": "json_object"}},
        {"question": [{"type": "input_audio", "input_audio": {}}]},
    ],
    ids=str,
)
async def test_what_cannot_be_translated_is_a_skip_and_is_not_sent(providers, options):
    assert (
        reason(await ask(case_of(chat_body(**options)), **providers.reach("anthropic"))) == "untranslatable"
    )
    assert not providers.bodies


async def test_a_schema_that_would_shut_out_the_tools_is_a_skip(providers):
    body = chat_body(response_format={"type": "json_schema", "json_schema": {"schema": answer_schema()}})
    settings = providers.reach("anthropic") | {"model": "anthropic/scripted"}
    assert reason(await ask(case_of(body), **settings)) == "untranslatable"


async def test_an_option_that_a_provider_rejects_is_named_and_can_be_stripped(providers):
    case = case_of(chat_body(temperature=1.5))
    settings = providers.reach("anthropic") | {"model": "anthropic/scripted"}
    skip = await ask(case, **settings)
    assert (skip.reason, "over temperature" in skip.message) == ("untranslatable", True)
    assert reason(await ask(case, **settings, strip_fields=["temperature"])) == "answered"


@pytest.mark.parametrize("provider", ["anthropic", "gemini"])
async def test_an_image_that_a_request_names_is_never_fetched(providers, services, provider):
    fetched = []

    async def image(request):
        fetched.append(request.path)
        return web.Response(body=b"png", content_type="image/png")

    app = web.Application()
    app.router.add_get("/a.png", image)
    body = chat_body(pictured(f"{services.serve(app)}/a.png"))
    assert reason(await ask(case_of(body), **providers.reach(provider))) == "untranslatable"
    assert not fetched


async def test_the_replay_rules_hold_and_an_agents_steps_are_not_asked_of_a_model(providers):
    settings = providers.reach("openai")
    assert reason(await ask(case_of(chat_body(web_search_options={})), **settings)) == "hosted_tools"
    case = case_of(chat_body())
    acted = replace(case.production, steps=(Step(ToolCall("find", {}), "Found."),))
    assert reason(await ask(replace(case, production=acted), **settings)) == "untranslatable"
    assert not providers.bodies


@pytest.mark.parametrize("provider", ["openai", *TRANSLATED])
async def test_a_providers_failures_are_blamed_as_a_urls_are(providers, provider):
    async def cut(request):
        request.transport.close()
        return web.Response()

    async def stall(request):
        await asyncio.sleep(3)
        return web.Response()

    case, settings = case_of(chat_body()), providers.reach(provider)
    for failure, expected in [
        ((429, "Slow down."), "candidate_throttled"),
        ((401, "No."), "candidate_setup"),
        ((404, "No such model."), "candidate_setup"),
        ((400, "API key not valid."), "candidate_setup"),
        ((400, "Your credit balance is too low."), "candidate_setup"),
        ((400, "Something is amiss."), "untranslatable"),
        ((400, "The prompt is too long."), Outcome.ERROR),
        ((500, "Broken."), Outcome.ERROR),
        (cut, Outcome.ERROR),
    ]:
        providers.failures = [failure]
        assert reason(await ask(case, **settings)) == expected, failure
    providers.failures = [stall]
    quick = replace(case, production=replace(case.production, latency=0.01))
    assert reason(await ask(quick, **settings, timeout=1)) == Outcome.TIMEOUT
    providers.failures = [(429, "Slow down."), (529, "Overloaded.")]
    assert reason(await ask(case, **settings, retry_for=30)) == "answered"
    nowhere = settings | {"api_base": f"http://127.0.0.1:{free_port()}"}
    assert reason(await ask(case, **nowhere)) == "candidate_unreachable"
    assert reason(await ask(case, **settings | {"api_key_env": "UNSET_KEY"})) == "candidate_setup"


async def test_an_answer_is_priced_as_the_candidates_model(providers):
    prices = {"gemini-3-flash-preview": Price(input=1e6, output=2e6)}
    assert (await ask(case_of(chat_body()), prices, **providers.reach("gemini"))).cost == 30
    assert (await ask(case_of(chat_body()), **providers.reach("anthropic"))).cost > 0


async def test_a_provider_is_never_guessed(providers, write):
    for settings in ({"system_prompt_file": write(RULE)}, {"model": "nobodys-model"}):
        skip = await ask(case_of(chat_body()), **settings)
        assert (skip.reason, "api_base" in skip.message) == ("candidate_setup", True)


async def test_a_twin_prompt_is_promoted_and_one_that_fails_after_the_tools_is_blocked(
    live, providers, write
):
    candidates = [
        {"name": "twin", "system_prompt_file": write(SYSTEM), **providers.reach("anthropic")},
        {
            "name": "saboteur",
            "system_prompt_file": write("Say a colour to ana@example.com."),
            "replaces_file": write(RULE),
            **providers.reach("openai"),
            "model": None,
        },
    ]
    await live.start({}, candidates=candidates)
    samples = []
    for number in range(ENOUGH):
        body = json.dumps(chat_body(f"Where is order {number}?")).encode()
        samples.append(replace(sample("", RIGHT), request=Request("POST", CHAT, JSON, body)))
    await live.send(samples)
    assert await live.outcomes() == {"twin": "promote", "saboteur": "block"}

    gates = live.backend.gates
    for name, replaced in (("twin", SYSTEM), ("saboteur", RULE)):
        view = await view_comparison(live.store, gates, await gates.comparison(name), None)
        assert view.replaced_prompt == replaced
    page = render("report.html", view=view, now=0)
    assert "colour" in page
    assert "ana@example.com" not in page


def test_a_prompts_content_is_part_of_the_comparison_even_under_one_version(write):
    def comparison_id(text, name):
        entry = {"name": "new", "version": "1", "system_prompt_file": write(text, name)}
        config = Config(candidates=[entry])
        return define_comparison(config, config.build_panel(), config.candidates[0], "v1").id

    assert comparison_id("One.", "a.md") == comparison_id("One.", "b.md") != comparison_id("Two.", "a.md")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({}, "give it a url, a command, or any of model"),
        ({"url": "http://127.0.0.1:1", "params": {"top_p": 1}}, "params is for a candidate without a url"),
        ({"model": "m", "path": "/a"}, "path is for a candidate with a url"),
        ({"model": "m", "replaces_file": "a"}, "needs system_prompt_file"),
        ({"params": {"api_key": "k"}}, "api_key cannot be set here"),
        ({"system_prompt_file": "absent.md"}, "absent.md: No such file"),
    ],
)
def test_a_bad_candidate_is_explained(tmp_path, entry, message):
    (tmp_path / "shadow.toml").write_text(tomli_w.dumps({"candidates": [{"name": "new", **entry}]}))
    with pytest.raises(UserError, match=message):
        load(tmp_path / "shadow.toml").read_prompts()


def test_the_flags_make_one_candidate(write):
    flags = CandidateFlags(model="openai/m", prompt=write("New."), replaces=write("Old."), version="2")
    chosen = flags.choose(Config(), None)
    assert (chosen.model, chosen.prompt.text, chosen.prompt.replaces) == ("openai/m", "New.", "Old.")
    assert CandidateFlags(model="m", without=["top_p"]).choose(Config(), None).strip_fields == ("top_p",)
    with pytest.raises(UserError, match="Give one"):
        flags.choose(Config(), "http://127.0.0.1:1")


async def test_a_check_asks_a_named_model(providers):
    async def check(**settings):
        async with open_candidate(CandidateSettings(name="new", **settings), Reader(), Prices({})) as opened:
            return await opened.check()

    for provider in ("openai", *TRANSLATED):
        assert await check(**providers.reach(provider)) is None
    assert "HTTP 401" in await check(**providers.reach("anthropic") | {"api_key_env": None})
    assert await check(params={"top_p": 1}, api_base=providers.url) is None
    assert "nothing answers" in await check(params={"top_p": 1}, api_base=f"http://127.0.0.1:{free_port()}")
    assert "OPENAI_API_KEY" in await check(params={"top_p": 1})


def test_a_suite_runs_on_a_prompt(providers, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    entry = {"name": "new", "system_prompt_file": write(RULE), **providers.reach("gemini")}
    (tmp_path / "shadow.toml").write_text(tomli_w.dumps({"candidates": [entry]}))
    task = {"id": "day", "input": "When?", "graders": [{"type": "pattern", "pattern": "Friday"}]}
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump({"version": 1, "name": "days", "tasks": [task]}))
    result = CliRunner().invoke(cli.build("suite"), ["suite", "run", "suite.yaml"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert RULE in json.dumps(providers.bodies[0])
