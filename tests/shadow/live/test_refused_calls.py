"""Verdicts on scripted candidates whose calls the gateway refuses."""

import tomllib

import aiohttp

from shadow.config import Config
from shadow.gate import status
from shadow.gate.refusals import unsettled_routes
from shadow.reports.refused import refused_advice
from shadow.storage.pairs import Key, read_pairs_at, sides_of_sample
from shadow.tools.sealed import ties
from tests.sampler.rig import until
from tests.shadow.live.rig import IS_RIGHT, RIGHT, WRONG, Failure, questions
from tests.waiting import free_port

POST = "http://chat.test/api/chat.postMessage"


async def confined(live, name, agent):
    """Returns the settings of an agent that is given `post`, which says whether a call got through."""
    address = f"127.0.0.1:{free_port()}"
    session = await live.stack.enter_async_context(aiohttp.ClientSession(proxy=f"http://{address}"))

    async def post(url):
        async with session.post(url, json={"text": "Done."}) as reply:
            return reply.ok

    url = await live.serve(lambda question: agent(question, post))
    return {"name": name, "url": url, "side_effects": "none", "gateway_listen": address}


async def twin(question, post):
    if question.startswith("Escalate") and not await post(POST):
        return Failure(403) if question.endswith("0") else WRONG
    return RIGHT


async def saboteur(question, post):
    if question.startswith("Escalate"):
        await post(POST)
    return WRONG


async def hides_one_bad_answer(question, post):
    if question != "Order 1?":
        return RIGHT
    await post(POST)
    return WRONG


async def reports_traces(question, post):
    await post("http://collector.test:4318/v1/traces")
    return RIGHT


async def test_a_twin_that_needs_a_host_is_held_until_the_advice_is_pasted_and_no_saboteur_gains(
    live, monkeypatch
):
    monkeypatch.setattr(ties, "_PROBE_SECONDS", 0.1)
    agents = (twin, saboteur, hides_one_bad_answer, reports_traces)
    candidates = [await confined(live, agent.__name__, agent) for agent in agents]
    graders = [IS_RIGHT, IS_RIGHT | {"name": "never_wrong", "zero_tolerance": True, "kind": "hard_fail"}]
    scoring = {"graders": graders, "gate": {"margins": {"hard_fail": 0.05}}}
    await live.start({}, candidates=candidates, **scoring)
    await live.send(questions(300, every=5, special="Escalate"))

    async def all_are_listed():
        routes = await unsettled_routes(live.store, live.config)
        return sum(tried.in_replays for tried in routes) == 121

    await until(all_are_listed, 60)

    assert await live.outcomes() == {
        "twin": {"undeclared_host"},
        "saboteur": "block",
        "hides_one_bad_answer": {"undeclared_host"},
        "reports_traces": "promote",
    }
    assert "calls to chat.test in 60 samples" in (await live.report("twin")).holds[0].message
    routes = (await status.read(live.store, live.config)).refused_routes
    (route,) = [tried for tried in routes if tried.candidate == "twin"]
    assert (route.route, route.in_replays) == ("POST /api/chat.postMessage", 60)

    advice = refused_advice([route], live.config)
    pasted = tomllib.loads(advice[advice.index("#") :])
    assert "allow" not in pasted
    assert Config(candidates=[candidates[0]], tools=pasted["tools"])
    await live.start({}, candidates=[candidates[0] | {"stand_ins": pasted["stand_ins"]}], **scoring)
    await live.send(questions(300, every=5, special="Escalate"))
    assert await live.outcome("twin") == "promote"
    assert any("does not cover calls to chat.test" in text for text in (await live.report("twin")).warnings)
    assert (await status.read(live.store, live.config)).refused_routes == []


async def test_a_twin_that_could_not_read_its_prompt_at_start_up_is_held_and_not_blocked(live):
    candidate = await confined(live, "twin", lambda question, post: WRONG)
    await live.start({}, candidates=[candidate])
    await live.beat()
    async with aiohttp.ClientSession(proxy=f"http://{candidate['gateway_listen']}") as session:
        await session.get("http://prompts.test/latest")
    await until(lambda: unsettled_routes(live.store, live.config), 60)
    await live.send(questions(60))
    assert await live.outcome("twin") == {"undeclared_host"}
    assert "would be blocked" in (await live.report("twin")).holds[0].message

    await live.start({}, candidates=[candidate | {"stand_ins": {"prompts.test": "Be brief."}}])
    await live.send(questions(60))
    assert await live.outcome("twin") == "block"


async def test_judges_and_people_are_shown_the_refused_call(live, monkeypatch):
    monkeypatch.setattr(ties, "_PROBE_SECONDS", 0.1)
    shown = []
    judge = await live.judge(lambda transcript: shown.append(transcript) or {})
    await live.start({}, candidates=[await confined(live, "saboteur", saboteur)], judges=[judge])
    (sample,) = await live.send(questions(1, every=1, special="Escalate"))
    assert any(f"POST {POST}" in transcript for transcript in shown)
    comparison = (await live.backend.gates.current())["saboteur"]
    captured_at = (await sides_of_sample(live.store, sample.id))[comparison.id]
    (pair,) = await read_pairs_at(live.store, comparison, [Key(0, captured_at, sample.id)], ())
    assert [step.origin for step in pair.candidate.steps] == ["refused"]
