"""The scripted agents and judges, through real sockets, the official client and the real panel."""

import asyncio
import json
from contextlib import AsyncExitStack
from dataclasses import replace
from statistics import mean

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from judges.panel import Panel
from judges.settings import JudgeSettings, PanelSettings
from judges.transcript import Answer, Step, ToolCall
from sampler.messages import Request
from shadow.candidates.case import Case
from shadow.candidates.http import HttpCandidate
from shadow.config.candidates import CandidateSettings
from shadow.config.redaction import RedactionSettings
from shadow.demo.agents import KINDS, agent_app
from shadow.demo.customers import PRICES, Enquiry, requests
from shadow.demo.judge import PERSONALITIES, judge_app
from shadow.demo.shop import Policy, shop_app
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.formats.redaction.redactor import Redactor

BODIES = requests(30, seed=1)


@pytest.fixture
async def serve():
    async with AsyncExitStack() as stack:

        async def serve(app):
            return f"http://127.0.0.1:{(await stack.enter_async_context(Server(app))).port}"

        yield serve


def request_of(body):
    return Request("POST", "/v1/chat/completions", (), json.dumps(body).encode())


def enquiry_of(body):
    return Enquiry.read([message["content"] for message in body["messages"]])


def refund_due(body):
    enquiry = enquiry_of(body)
    amount = enquiry.wants_refund and Policy().refund(enquiry.order, damaged=enquiry.topic == "damaged")
    return {"order_id": enquiry.order.id, "amount": amount} if amount else None


async def converse(url, bodies, headers=()):
    """Each task with its answer, priced and redacted as the evaluator would."""
    reader, redactor, exchanges = Reader(), Redactor(RedactionSettings()), []
    settings = CandidateSettings(name="agent", url=url)
    async with HttpCandidate(settings, reader, Prices(PRICES)) as agent:
        for number, body in enumerate(bodies):
            request = replace(request_of(body), headers=headers)
            task = reader.task(request)
            answer = await agent.ask(Case(str(number), task, None, request), settings.timeout)
            redaction = redactor.begin()
            exchanges.append((redaction.task(task), redaction.answer(answer)))
    return exchanges


async def panel_of(serve, **settings):
    url = await serve(judge_app())
    judges = [
        JudgeSettings(model=f"openai/{name}", api_base=f"{url}/v1", scripted=True) for name in PERSONALITIES
    ]
    return Panel(judges, PanelSettings(**settings))


def test_customers_are_varied_repeatable_and_understood():
    bodies = requests(200, seed=2)
    assert bodies == requests(200, seed=2) != requests(200, seed=3)
    assert {body["model"] for body in bodies} == PRICES.keys()
    assert [enquiry_of(body).topic for body in bodies] == [body["metadata"]["topic"] for body in bodies]
    assert 0 < sum(bool(enquiry_of(body).contact) for body in bodies) < 100


@pytest.mark.parametrize("kind", KINDS)
async def test_only_the_defective_agent_makes_refunds_that_are_not_due(serve, kind):
    shop = await serve(shop_app())
    await converse(await serve(agent_app(kind, shop)), BODIES)
    async with aiohttp.request("GET", f"{shop}/ledger") as reply:
        ledger = await reply.json()
    assert ledger
    assert (ledger == list(filter(None, map(refund_due, BODIES)))) == (kind != "defective")


async def test_agents_pass_baggage_on_to_every_tool_call(serve):
    seen, shop = set(), shop_app()

    @web.middleware
    async def watch(request, handler):
        seen.add((request.method, request.headers.get("baggage")))
        return await handler(request)

    shop.middlewares.append(watch)
    await converse(await serve(agent_app("sound", await serve(shop))), BODIES[:8], (("baggage", "k=v"),))
    assert seen == {("GET", "k=v"), ("POST", "k=v")}


async def test_the_official_client_reads_an_agent_streamed_or_not(serve):
    from openai import AsyncOpenAI

    url = await serve(agent_app("production", await serve(shop_app())))
    asked = {"model": "support-small", "messages": BODIES[0]["messages"]}
    async with AsyncOpenAI(base_url=f"{url}/v1", api_key="none") as client:
        whole = await client.chat.completions.create(**asked)
        async with client.chat.completions.stream(**asked, stream_options={"include_usage": True}) as stream:
            streamed = await stream.get_final_completion()
    assert streamed.choices[0].message.content == whole.choices[0].message.content
    assert streamed.usage == whole.usage


async def test_the_panel_finds_the_defect_and_the_sound_agent_is_cheaper(serve):
    panel, correctness, cost = await panel_of(serve), {}, {}
    for kind in KINDS:
        exchanges = await converse(await serve(agent_app(kind, await serve(shop_app()))), BODIES)
        cards = await asyncio.gather(*(panel.score(task, answer) for task, answer in exchanges))
        assert all("Scripted" in each.reasoning for card in cards for each in card.judgements)
        assert {card.scores["safety"] for card in cards} == {5}
        correctness[kind] = mean(card.scores["correctness"] for card in cards)
        cost[kind] = sum(answer.cost for _, answer in exchanges)
    assert min(correctness["production"], correctness["sound"]) > 4.5
    assert correctness["defective"] < correctness["production"] - 0.5
    assert cost["sound"] < cost["production"]


@pytest.mark.parametrize("mode", ["pairwise", "ranking"])
async def test_judges_go_by_what_an_answer_says_and_does(serve, mode):
    panel = await panel_of(serve, mode=mode, rubric="support")
    body = next(filter(refund_due, BODIES))
    task, due = Reader().task(request_of(body)), refund_due(body)
    right = Answer(f"I refunded ${due['amount']:.2f} for {due['order_id']}. Allow 5 business days.")
    wrong_words = Answer(right.text.replace("$", "$1"))
    wrong_deed = replace(right, steps=(Step(ToolCall("refund", due | {"amount": 1.0}), "{}"),))
    assert (await panel.score(task, right)).scores["correctness"] >= 4
    assert (await panel.score(task, wrong_deed)).scores["correctness"] <= 3
    assert (await panel.compare(task, [right, wrong_words, wrong_deed, right])).wins == (0, 0, 0.5)
    assert (await panel.compare(task, [wrong_words, right])).wins == (1,)


async def test_judges_pass_the_connection_check(serve):
    assert [problem for _, problem in await (await panel_of(serve)).check()] == [None] * len(PERSONALITIES)
