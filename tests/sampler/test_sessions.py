"""The proxy finds each protocol's session key, and takes only the requests that run an agent."""

import gzip
import json
from itertools import product

import pytest
from pydantic import ValidationError

from sampler import Heartbeat, Policy, Request, Response, Sample, SamplingSettings, digest
from sampler.settings import DEFAULT_ROUTES
from tests.absent import need_data
from tests.sampler.protocols import PROTOCOLS, ROUTES, a2a, converse, production, say, whole_conversations
from tests.sampler.rig import SALT, STREAM, chunked, post, proxied, read_message, until

NAMED = {"routes": DEFAULT_ROUTES + ROUTES}


async def test_two_replicas_take_the_same_whole_conversations():
    protocols = PROTOCOLS.keys() - {"chain"}
    async with proxied(production, rate=0.5, **NAMED) as one, proxied(production, rate=0.5, **NAMED) as other:
        for protocol, conversation in product(protocols, range(32)):
            await converse([one, other], protocol, conversation)
    taken = whole_conversations(one.sent(Sample) + other.sent(Sample))
    assert taken.keys() == protocols
    assert all(len(conversations) < 32 for conversations in taken.values())


@pytest.mark.parametrize("name", ["a2a", "adk", "agui", "langgraph", "openai_agents", "vercel"])
def test_recorded_runs_have_their_keys_and_nothing_else_is_a_sample(name):
    policy, keys = Policy(SamplingSettings(**NAMED)), {}
    for line in (need_data("agents") / f"{name}.jsonl").read_text().splitlines():
        record = json.loads(line)
        method, target, body = (record["request"][field] for field in ("method", "target", "body"))
        turn = policy.turn_of(Request(method, target, (), body.encode()))
        is_run = method == "POST" and not (
            record["case"].startswith(("create-", "get-")) or target == "/threads"
        )
        assert (policy.covers(method, target.encode()) and turn is not None) == is_run, record["case"]
        if is_run:
            issued = policy.issued_by(turn, Response(200, (), record["body"].encode(), 0))
            is_stateless = target.startswith("/runs/") or record["status"] == 400
            assert bool(turn.key or issued) != is_stateless, record["case"]
            keys.setdefault(record["case"], turn.key or issued)
            assert not turn.follows or turn.follows in keys.values()
    if name in ("a2a", "adk"):
        assert keys["plain"] == keys["second-turn"] != keys["interrupt"]


async def test_polls_cancels_and_thread_management_are_relayed_and_neither_sampled_nor_advised():
    methods = ["GetTask", "CancelTask", "SubscribeToTask", "ListTasks", "tasks/get", "tasks/resubscribe"]
    methods += ["CreateTaskPushNotificationConfig", "tasks/pushNotificationConfig/set"]
    targets = ["/threads", "/threads/search", "/threads/1/state", "/threads/1/runs/2/cancel?wait=1"]
    targets += ["/apps/shop/users/ada/sessions", "/v1/tasks/1:cancel", "/v1/responses/1/cancel"]
    async with proxied(production, session_header="X-Session", **NAMED) as front:
        for method, headers in product(methods, [b"", b"X-Session: 1\r\n"]):
            await say(front, "/a2a", {"jsonrpc": "2.0", "method": method, "params": {"id": "1"}}, headers)
        for target in [*targets, "/threads/1/messages"]:
            await say(front, target, {})
        await say(front, "/a2a", {"jsonrpc": "2.0", "method": "ask"})
    assert [json.loads(sample.request.body)["method"] for sample in front.sent(Sample)] == ["ask"]
    assert front.sent(Heartbeat)[-1].unsampled_routes == {"POST /threads/*/messages": 1}


@pytest.mark.parametrize(
    ("routes", "count"), [(DEFAULT_ROUTES + ROUTES, 0), (("/run",), 1), ((*DEFAULT_ROUTES, "/run"), 1)]
)
async def test_another_api_at_adks_route_is_sampled_only_if_the_config_names_it(routes, count):
    async with proxied(production, routes=routes) as front:
        await say(front, "/run", {"job": "delete everything"})
    assert len(front.sent(Sample)) == count
    assert front.sent(Heartbeat)[-1].unsampled_routes == ({} if count else {"POST /run": 1})


@pytest.mark.parametrize(
    ("place", "target", "headers"),
    [
        ({"session_header": "X-Session"}, "/a2a", b"X-Session: ada@x\r\n"),
        ({"session_header": "X-Session"}, "/threads/1/runs/wait", b"X-Session: ada@x\r\n"),
        ({"session_header": "X-Session"}, "/v1/responses", b"X-Session: ada@x\r\n"),
        ({"session_path": "user"}, "/threads/1/runs/wait", b""),
        ({"session_path": "user"}, "/v1/responses", b""),
        ({"session_url": "/chats/{session}"}, "/chats/ada%40x/ask?a=b", b""),
        ({"session_url": "chat={session}"}, "/ask?chat=ada%40x&a=b", b""),
    ],
)
async def test_a_place_that_the_config_names_wins_over_the_protocols(place, target, headers):
    body = a2a(contextId="other") | {"user": "ada@x", "previous_response_id": "unknown"}
    async with proxied(production, routes=["*"], **place) as front:
        await say(front, target, body, headers)
    assert [sample.session for sample in front.sent(Sample)] == [SALT.session(digest("ada@x"))]


async def test_a_key_that_an_api_of_ones_own_issues_joins_the_first_turn_to_the_rest():
    places = {"session_path": "message.contextId", "session_response_path": "result.task.contextId"}
    async with proxied(production, rate=0.5, routes=["/ask"], **places) as front:
        for conversation in range(32):
            last = None
            for turn in range(3):
                body = {"message": {"contextId": last}, "mark": ["a2a", conversation, turn]}
                last = await say(front, "/ask", body | {"form": "stream" * (conversation % 2)})
    assert 0 < len(whole_conversations(front.sent(Sample))["a2a"]) < 32


async def test_a_key_is_found_in_a_compressed_request():
    body = gzip.compress(json.dumps({"conversation": "c"}).encode())
    async with proxied(production) as front:
        await front.ask(post(body, "/v1/responses", b"Content-Encoding: gzip\r\n"))
    assert front.sent(Sample)[0].session == SALT.session(digest("c"))


async def test_an_unsampled_first_turn_is_let_go_at_the_first_event_of_its_stream():
    async def endless(reader, writer):
        await read_message(reader)
        writer.write(STREAM + chunked(b'data: {"result": {"contextId": "c"}}\n\n', end=False))
        await reader.read()

    async with proxied(endless, rate=1e-9, **NAMED) as front:
        reader, _ = await front.open(post(json.dumps(a2a()).encode(), "/a2a"))
        await reader.readuntil(b"contextId")
        await until(lambda: front.sidecar.publish_gauges() or not front.totals["capture_bytes"], 5)
    assert front.counters["sampled"] == 0


@pytest.mark.parametrize("pattern", ["/chats", "{session}", "/chats/*/{session}", "/{user}/{session}"])
def test_a_session_url_must_show_one_place(pattern):
    with pytest.raises(ValidationError, match="Write the part of the URL around it"):
        SamplingSettings(session_url=pattern)
