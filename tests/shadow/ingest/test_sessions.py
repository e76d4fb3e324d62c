"""The listener and the middleware take the conversations that the proxy takes, whole."""

import asyncio
import base64
import json
import random
from itertools import product

from sampler import Sample
from sampler.settings import DEFAULT_ROUTES
from shadow_asgi import ShadowMiddleware
from tests.middleware.parts import call, chunk
from tests.sampler.protocols import (
    ISSUE_THEIR_KEYS,
    PROTOCOLS,
    ROUTES,
    converse,
    offline,
    production,
    whole_conversations,
)
from tests.sampler.rig import proxied
from tests.shadow.ingest.rig import listener, post

ALL_ROUTES = DEFAULT_ROUTES + ROUTES
CONVERSATIONS = list(product(PROTOCOLS, range(24)))
POLL = {"jsonrpc": "2.0", "method": "GetTask", "params": {"id": "1"}}


def as_exchange(target, request, headers, reply):
    response = {"headers": headers, "body_base64": base64.b64encode(reply).decode()}
    return {"request": {"path": target, "body": request}, "response": response}


async def check_against_the_proxy(samples):
    taken = whole_conversations(samples)
    assert taken.keys() == PROTOCOLS.keys()
    assert all(len(conversations) < 24 for conversations in taken.values())
    async with proxied(production, rate=0.5, routes=ALL_ROUTES) as front:
        for protocol, conversation in CONVERSATIONS:
            if protocol not in ISSUE_THEIR_KEYS:
                await converse([front], protocol, conversation, turns=1)
    assert whole_conversations(front.sent(Sample), turns=1).items() <= taken.items()


async def test_the_listener_takes_whole_conversations_in_whatever_order_they_are_reported(tmp_path):
    exchanges = [as_exchange(*turn) for conversation in CONVERSATIONS for turn in offline(*conversation)]
    exchanges += [as_exchange("/a2a", POLL | {"id": number}, {}, b"{}") for number in range(20)]
    random.Random(0).shuffle(exchanges)
    async with listener(tmp_path, rate=0.5, sampling={"routes": ALL_ROUTES}) as (url, sent):
        for start in range(0, len(exchanges), 100):
            await post(f"{url}/exchanges", exchanges[start : start + 100])
    assert sent.ledger == {"seen": len(exchanges), "queued": len(sent.samples)}
    await check_against_the_proxy(sent.samples)


async def test_a_follow_up_that_its_sender_sampled_alone_is_not_hidden(tmp_path):
    _, follow_up = offline("chain", 0, turns=2)
    async with listener(tmp_path) as (url, sent):
        await post(f"{url}/exchanges", as_exchange(*follow_up) | {"sampled": True})
    assert len(sent.samples) == 1


async def test_the_middleware_takes_whole_conversations_with_two_workers(tmp_path):
    async def app(scope, receive, send):
        await receive()
        headers = [(name.lower().encode(), value.encode()) for name, value in scope["reply"][0].items()]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send(chunk(scope["reply"][1]))

    turns = [turn for conversation in CONVERSATIONS for turn in offline(*conversation)]
    turns += [("/a2a", POLL, {}, b"{}")] * 20
    async with listener(tmp_path, rate=0.5) as (url, sent):
        workers = [ShadowMiddleware(app, url, rate=0.5, routes=ALL_ROUTES) for _ in range(2)]
        for number, (target, request, *reply) in enumerate(turns):
            await call(workers[number % 2], json.dumps(request).encode(), target=target, reply=reply)
        workers.append(ShadowMiddleware(app, url, rate=1))
        await call(workers[-1], b'{"job": "not an agent\'s"}', target="/run", reply=({}, b"{}"))
        for worker in workers:
            await asyncio.to_thread(worker.close)
    assert sent.ledger == {"seen": len(turns) + 1, "queued": len(sent.samples)}
    await check_against_the_proxy(sent.samples)
