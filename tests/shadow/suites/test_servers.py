"""Suites with an HTTP agent, judges or a simulated user."""

import asyncio
import json

import pytest
from aiohttp import web

from judges.transcript import Task, Tool, ToolCall, Turn
from shadow.core.http import open_session
from shadow.formats import writer
from shadow.formats.reader import Reader
from tests.judges.scripted import error, scored
from tests.shadow.suites.parts import entry, says
from tests.waiting import free_port

CAT = {"command": ["cat"]}
ASSERTION = {"graders": [{"type": "assertion", "that": "It greets ana@example.com."}]}


def ruling(holds):
    reply = json.dumps({"reasoning": "Scripted.", "holds": holds})
    return lambda request: reply if request.prompt.startswith("<assertion>") else scored()


@pytest.mark.parametrize("route", ["/v1/chat/completions", "/v1/responses", "/v1/messages"])
def test_a_task_reads_back_from_the_request_that_it_became(route):
    turns = (
        Turn("system", "Be brief."),
        Turn("user", "Where is it?"),
        Turn("assistant", "", (ToolCall("find", {"id": 7}, "c1"),)),
        Turn("tool", "Here.", tool_call_id="c1"),
    )
    task = Task(turns, (Tool("find", "Finds.", {"type": "object"}),), "m")
    assert Reader().task(writer.request(task, route, {}, ())) == task


def test_a_state_endpoint_is_believed_over_the_agent(bench, services, monkeypatch):
    done = {}

    async def act(request):
        assert request.headers["Authorization"] == "Bearer its-own-key"
        asked = (await request.json())["q"]
        await asyncio.sleep(3 if asked == "dawdle" else 0)
        done[request.headers["X-Shadow-Id"]] = asked == "do"
        return web.json_response({"a": "Done."})

    async def state(request):
        return web.json_response({"done": done.get(request.query["trial"])})

    app = web.Application()
    app.add_routes([web.post("/act", act), web.get("/state", state)])
    url = services.serve(app)
    monkeypatch.setenv("KEY", "its-own-key")
    bench.shadow.configure(
        candidates=[{"name": "v2", "url": url, "api_key_env": "KEY"}],
        formats=[{"route": "/act", "task": "q", "answer": "a"}],
        prices={"m": {"input": 1, "output": 1}},
    )

    def task(text, path="state", **more):
        check = {"type": "state", "url": f"{url}/{path}?trial={{trial}}", "select": "done", "equals": True}
        return {"id": text, "input": text, "graders": [check], **more}

    tasks = task("do"), task("claim"), task("unseen", "absent"), task("dawdle", timeout=1)
    summary = bench.write(*tasks, agent={"route": "/act", "body": {"q": "{input}"}}).run()
    passed = {name: each["passed"] for name, each in summary["results"].items()}
    assert passed == {"do": [True], "claim": [False], "unseen": [None], "dawdle": [False]}
    assert bench.trials["claim"][0].faults == ["state 1: the state is false, not true"]
    assert bench.trials["dawdle"][0].transcript.answer.outcome == "timeout"


def test_recorded_tools_answer_an_agent_that_acts_and_graders_see_its_steps(bench, services):
    real, (record, taken, replay) = [], (f"127.0.0.1:{free_port()}" for _ in range(3))

    async def refund(request):
        real.append(request.path)
        return web.Response()

    async def act(request):
        order, tie = (await request.json())["q"], {"baggage": request.headers["baggage"]}
        async with open_session() as session:
            result = await session.post(f"http://{replay}/refunds/{order}", headers=tie)
            return web.json_response({"a": await result.text()})

    app = web.Application()
    app.add_routes([web.post("/act", act), web.post("/refunds/{order}", refund)])
    url = services.serve(app)
    recorded = [{"call": {"name": "POST /refunds/1", "arguments": {}}, "result": "Receipt"}]
    graders = [{"type": "pattern", "pattern": "Receipt"}, {"type": "tool", "tool": "POST /refunds/1"}]
    tasks = ({"id": order, "input": order, "recorded": recorded, "graders": graders} for order in "12")
    bench.write(*tasks, agent={"url": url, "route": "/act", "body": {"q": "{input}"}, "recorded_tools": True})
    assert "needs an HTTP agent, and [[tools]]" in bench.refusal()

    bench.shadow.configure(
        formats=[{"route": "/act", "task": "q", "answer": "a"}],
        tools=[{"name": "shop", "url": url, "record_listen": record, "replay_listen": taken}],
    )
    summary = bench.run("--listen", f"shop={replay}")
    assert {name: each["passed"] for name, each in summary["results"].items()} == {"1": [True], "2": [False]}
    (step,) = bench.trials["2"][0].transcript.answer.steps
    assert (step.call.name, step.stand_in, real) == ("POST /refunds/2", True, [])


def test_an_agent_that_is_not_there_has_not_failed(bench):
    bench.shadow.configure(
        candidates=[{"name": "v2", "url": f"http://127.0.0.1:{free_port()}", "retry_for": 0.1}]
    )
    assert "task t0: candidate v2: nothing answers" in bench.write(says(".")).refusal()


def test_an_assertion_with_no_judge_needs_no_key_and_stays_unknown(bench):
    bench.write(ASSERTION, agent=CAT).run()
    assert bench.status == 3
    assert "there is no judge" in bench.trials["t0"][0].faults[0]


@pytest.mark.parametrize(
    ("rulings", "status"),
    [
        (["Yes"], 0),
        (["no"], 1),
        (["unknown"], 3),
        (["yes", "no"], 3),
        (["unknown", "no"], 1),
        (["yes", "no", "yes"], 0),
    ],
)
def test_judges_vote_on_an_assertion_and_see_only_redacted_text(bench, provider, rulings, status):
    bench.shadow.configure(judges=[entry(provider.judge(f"j{n}", ruling(r))) for n, r in enumerate(rulings)])
    bench.write(ASSERTION | {"input": "Hello ana@example.com"}, agent=CAT).run()
    assert bench.status == status
    assert bench.trials["t0"][0].metrics["correctness"] == 5
    prompts = [request.prompt for requests in provider.requests.values() for request in requests]
    assert not any("ana@example.com" in each for each in prompts)
    asked = next(each for each in prompts if each.startswith("<assertion>"))
    assert asked.count(asked[asked.index("[email:") :][:16]) == 3


def test_judges_that_are_down_stop_the_run_and_their_key_is_never_passed_on(bench, provider):
    bench.shadow.configure(judges=[entry(provider.judge("j", error(500)))])
    assert "task t0: Judge j is unavailable" in bench.write(ASSERTION, agent=CAT).refusal()
    assert "is a judge's key" in bench.write(ASSERTION, agent=CAT, env_from={"K": "OPENAI_API_KEY"}).refusal()


@pytest.mark.parametrize(("max_turns", "replies"), [(9, 3), (2, 2)])
def test_a_model_plays_the_user_until_it_is_done_or_out_of_turns(bench, provider, max_turns, replies):
    moves = [json.dumps({"done": not text, "message": text}) for text in ("Order 7.", "Thanks.", "")]
    player = {key: value for key, value in entry(provider.judge("user", *moves)).items() if key != "scripted"}
    agent = provider.judge("agent", "Which, SECRET?", "Refunded.", "Bye.").api_base
    task = {
        "user": {"persona": "Curt.", "goal": "A refund.", "max_turns": max_turns},
        "graders": [{"type": "pattern", "pattern": "SECRET", "expect": "absent", "kind": "hard_fail"}],
    }
    prices = {"agent": {"input": 1, "output": 10}}
    bench.shadow.configure(prices=prices)
    summary = bench.write(task, user_model=player).run("--agent", agent)

    answer = bench.trials["t0"][0].transcript.answer
    assert (answer.input_tokens, answer.cost) == (1000 * replies, pytest.approx(0.002 * replies))
    assert summary["reasons"][0].startswith("A hard fail")
    second = provider.requests["agent"][1].body
    assert [each["content"] for each in second["messages"]] == ["Hello", "Which, SECRET?", "Order 7."]
    assert "Curt" not in str(second)
    assert json.loads(provider.requests["user"][0].prompt)["goal"] == "A refund."


def test_a_body_of_ones_own_has_its_placeholders_filled():
    task, body = Task((Turn("user", "Hi"),)), {"q": "{input}", "history": "{messages}"}
    sent = json.loads(writer.request(task, "/ask", body, ()).body)
    assert sent == {"q": "Hi", "history": [{"role": "user", "content": "Hi"}]}
