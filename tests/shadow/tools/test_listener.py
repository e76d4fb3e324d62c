"""The replay listener, in front of a tool server that writes down every request that reaches it."""

import asyncio
import gzip
import json
import time
from contextlib import AsyncExitStack
from dataclasses import replace

import aiohttp
import pytest
from aiohttp import web

from judges.transcript import Step, ToolCall
from sampler.credentials import Scrubber
from sampler.messages import Ending, RecordedCall, Request, Response
from sampler.tools.settings import ToolSettings
from shadow.core.listening import listening
from shadow.tools import recording, results
from shadow.tools.listener import Listener
from shadow.tools.refusals import WITHHELD
from shadow.tools.replays import InMemory, Replay
from tests.shadow.tools.mcp_shop import mcp_client, mcp_shop
from tests.waiting import free_port

ID = "ab" * 16
JSON = "Content-Type: application/json"
FORM = "Content-Type: application/x-www-form-urlencoded"
CALLS = {
    "GET /orders/{id}": {"effect": "read", "idempotency": "weak"},
    "GET /orders/purge": {},
    "GET /policy": {"effect": "read", "idempotency": "strong"},
    "POST /search": {"effect": "read", "idempotency": "strong"},
    "POST /refunds": {"stand_in": {"status": "refunded"}, "ignore": ["nonce"]},
    "get_order": {"effect": "read"},
}


def made(method, target, result, body=None, status=200, headers=(), server="shop", latency=0, **response):
    request = Request(method, Scrubber().masked(target), (), json.dumps(body).encode() if body else b"")
    return RecordedCall(
        "", "", server, 0, request, Response(status, headers, result.encode(), latency, **response)
    )


class Rig:
    def __init__(self, stack):
        self.stack, self.ledger, self.address = stack, [], f"127.0.0.1:{free_port()}"

    async def _note(self, request):
        self.ledger.append((request.method, request.raw_path, await request.text()))
        self.headers = request.headers
        return web.Response(text="live")

    async def start(self, *calls, url=None, **settings):
        enter, server, replays = self.stack.enter_async_context, web.Application(), InMemory()
        server.router.add_route("*", "/{path:.*}", self._note)
        url = url or await enter(listening(server, "127.0.0.1:0", "test"))
        places = {"url": url, "record_listen": "127.0.0.1:1", "replay_listen": self.address}
        tools = ToolSettings(name="shop", **places, **{"calls": CALLS} | settings)
        await enter(Listener(tools, replays, Scrubber()).listening())
        self.replay = Replay("s", recording.from_messages(calls, {"shop": tools, "mail": tools}), id=ID)
        playing = asyncio.create_task(replays.play(self.replay, lambda _: asyncio.Event().wait()))
        self.stack.callback(playing.cancel)
        await asyncio.sleep(0)
        self.session = await enter(aiohttp.ClientSession(headers={"baggage": f"a=b, shadow.replay={ID};p"}))

    async def call(self, method, target, body=None, **options):
        url = f"http://{self.address}{target}"
        async with self.session.request(
            method, url, json=body, allow_redirects=False, **options
        ) as self.reply:
            return await self.reply.text()

    async def raw(self, line, headers, body):
        body = body if isinstance(body, bytes) else body.encode()
        head = [f"{line} HTTP/1.1", "Host: shop", f"Content-Length: {len(body)}", *headers, "", ""]
        reader, writer = await asyncio.open_connection(*self.address.split(":"))
        writer.write("\r\n".join(head).encode() + body)
        status = int((await reader.readline()).split()[1])
        writer.close()
        return status

    @property
    def origins(self):
        return [each.step.origin + "!" * each.step.stand_in for each in self.replay.taken]


@pytest.fixture
async def rig():
    async with AsyncExitStack() as stack:
        yield Rig(stack)


async def test_each_kind_of_call_gets_what_the_manual_says(rig):
    await rig.start(
        made("GET", "/policy", "30 days"),
        made("GET", "/orders/1", "paid"),
        made("POST", "/refunds", "receipt", {"order": 1, "amount": 5.0, "nonce": "a"}),
        made("GET", "/orders/2", "paid"),
        made("POST", "/send", "sent", server="mail"),
    )
    assert await rig.call("GET", "/policy") == "30 days"
    assert await rig.call("GET", "/orders/1") == "paid"
    assert await rig.call("GET", "/orders/2") == "live"
    assert await rig.call("GET", "/orders/3") == "live"
    assert await rig.call("POST", "/refunds", {"nonce": "b", "amount": 5, "order": 1}) == "receipt"
    assert await rig.call("POST", "/refunds", {"order": 2, "amount": 5}) == '{"status": "refunded"}'
    assert "Not carried out" in await rig.call("POST", "/send")
    assert rig.reply.status == 403
    assert rig.origins == ["reused", "reused", "rerun", "diverged", "reused", "diverged!", "diverged!"]
    assert rig.ledger == [("GET", "/orders/2", ""), ("GET", "/orders/3", "")]
    assert rig.replay.taken[1].step.call == ToolCall("GET /orders/{id}", {"id": "1"})


async def test_repeats_get_their_results_in_order_and_an_extra_write_shows(rig):
    refund = {"order": 1}
    await rig.start(
        *(made(*call, text, refund) for call in (("POST", "/search"), ("POST", "/refunds")) for text in "12")
    )
    assert [await rig.call("POST", "/search", refund) for _ in range(3)] == ["1", "2", "2"]
    together = await asyncio.gather(
        *(rig.session.post(f"http://{rig.address}/refunds", json=refund) for _ in range(3))
    )
    assert sorted([await each.text() for each in together]) == ["1", "2", '{"status": "refunded"}']
    assert not rig.ledger


async def test_a_hidden_query_value_still_tells_calls_apart(rig):
    await rig.start(made("GET", "/policy?key=returns", "30 days"))
    assert await rig.call("GET", "/policy?key=shipping") == "live"
    assert await rig.call("GET", "/policy?key=returns") == "30 days"
    assert rig.ledger == [("GET", "/policy?key=shipping", "")]
    assert "shipping" not in str(rig.replay.taken)


async def test_production_s_failures_and_delays_are_replayed(rig):
    await rig.start(
        made("POST", "/pay", "ha", ending=Ending.CUT, latency=0.2), made("POST", "/x", "no", status=409)
    )
    began = time.monotonic()
    assert "no answer" in await rig.call("POST", "/pay")
    assert time.monotonic() - began > 0.19
    assert (await rig.call("POST", "/x"), rig.reply.status) == ("no", 409)


async def test_a_read_falls_back_on_its_recording_when_the_server_is_away(rig):
    await rig.start(made("GET", "/orders/1", "paid"), url=f"http://127.0.0.1:{free_port()}")
    assert await rig.call("GET", "/orders/1") == "paid"
    assert "no answer" in await rig.call("GET", "/orders/2")
    assert rig.origins == ["reused", "diverged"]


async def test_a_redirect_never_leads_past_the_listener(rig):
    await rig.start(
        made("POST", "/refunds/", "", status=307, headers=(("Location", "http://shop.test//refunds"),))
    )
    await rig.call("POST", "/refunds/")
    assert rig.reply.headers["Location"] == "/refunds"


def rpc(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


READ, WRITE = rpc("tools/call", name="get_order"), rpc("tools/call", name="refund")
ODD_PATHS = (
    *(
        "../refunds",
        "..",
        ".",
        "%2e%2e",
        "%252e%252e",
        "1%2F..%2Fpurge",
        "1%5Ccancel",
        "1;cancel",
        "1%3Bx",
        "1/",
    ),
    *(
        "1:cancel",
        "1%00",
        "1%0d%0a",
        "%c0%ae%c0%ae",
        "purge",
        "PURGE",
        "%70urge",
        "purge.json",
        "purge%20",
        "",
    ),
)
NEVER_FORWARDED = [
    *((f"GET /orders/{path}", [], "") for path in ODD_PATHS),
    *(
        (f"GET {path}", [], "")
        for path in ("/Policy", "/policy/", "//policy", "/./policy", "/policy;x", "/x")
    ),
    *((f"{method} /policy", [], "") for method in ("POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")),
    *(
        ("GET /policy", [f"{name}: DELETE"], "")
        for name in ("X-HTTP-Method-Override", "X-HTTP-Method", "x_method_override")
    ),
    *(
        (f"GET /policy?{key}=DELETE", [], "")
        for key in ("_method", "%5FMETHOD", "method", "_method[0]", "$httpMethod")
    ),
    ("GET /policy", ["Connection: Upgrade", "Upgrade: websocket"], ""),
    ("POST /search", [FORM], "q=1&_method=DELETE"),
    ("POST /search", [JSON], '{"_method": "DELETE"}'),
    ("POST /search", [JSON], '{"q": 1, "q": 2}'),
    ("POST /search", [JSON], "[" * 5000 + "]" * 5000),
    ("POST /search", [JSON, "Content-Encoding: gzip"], gzip.compress(b'{"_method": "PUT"}', mtime=0)),
    (
        "POST /search",
        ["Content-Type: multipart/form-data; boundary=b"],
        '--b\r\nname="_method"\r\n\r\nPUT\r\n--b--',
    ),
    ("POST /search", [], b"\xff\xfe"),
    ("POST /refunds", [JSON], rpc("ping")),
    ("POST /mcp", [JSON], WRITE),
    ("POST /mcp/", [JSON], READ),
    ("POST /mcp", [JSON], f"[{READ}, {WRITE}]"),
    ("POST /mcp", [JSON], READ + WRITE),
    ("POST /mcp", [JSON], READ.replace('"name":', '"name": "refund", "name":')),
    ("POST /mcp", [JSON], WRITE[:-1] + ', "method": "ping"}'),
    ("POST /mcp", [JSON], WRITE.replace('"id": 1, ', "")),
    ("POST /mcp", [JSON], rpc("tools/call", name="GET_ORDER")),
    ("POST /mcp", [JSON], rpc("tools/call", name="GET /policy")),
    ("POST /mcp", [JSON], rpc("tools/call", name=["get_order"])),
    *(
        ("POST /mcp", [JSON], rpc(method, name="refund"))
        for method in ("Tools/Call", "tasks/cancel", "shop/wipe")
    ),
    ("POST /mcp", [JSON], WRITE.encode("utf-16")),
    ("POST /mcp", [JSON, "Mcp-Name: refund"], READ),
    ("POST /mcp", [JSON, "Mcp-Method: tools/call", "Mcp-Name: refund"], rpc("ping")),
    ("POST /mcp?_method=DELETE", [JSON], rpc("ping")),
    *((f"{method} /mcp", [], "") for method in ("GET", "PUT", "DELETE")),
]


@pytest.mark.parametrize("tie", [[], [f"baggage: shadow.replay={ID}"], [f"baggage: shadow.sample={ID}"]])
async def test_nothing_that_might_write_is_forwarded(rig, tie):
    await rig.start()
    for line, headers, body in NEVER_FORWARDED:
        assert await rig.raw(line, [*headers, *tie], body) < 500, line
        assert not rig.ledger, (line, headers, body)
    await rig.raw("GET /policy", tie, "")
    assert rig.ledger == [("GET", "/policy", "")]


async def test_a_read_is_forwarded_only_as_it_was_understood(rig):
    await rig.start()
    await rig.raw(
        "POST /mcp", [JSON], rpc("tools/call", name="get_order", Name="refund")[:-1] + ', "Params": {}}'
    )
    await rig.raw(
        "GET /orders/%41%201?a=1;_method=PUT&method=card", ["X-Original-URL: /x", "Authorization: k"], ""
    )
    assert json.loads(rig.ledger[0][2]) == json.loads(READ)
    assert rig.ledger[1] == ("GET", "/orders/A%201?a=1%3B_method%3DPUT&method=card", "")
    assert set(rig.headers) == {"Host", "Authorization", "X-Shadow", "Connection"}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("trusted", [False, True])
async def test_read_only_hints_count_only_for_those_who_opt_in(rig, mode, trusted):
    with mcp_shop() as (url, ledger):
        await rig.start(url=url, calls={"refund": {"stand_in": "Receipt 0"}}, trust_read_only_hints=trusted)
        async with mcp_client(rig.address, mode) as client:
            read = await client.call_tool("get_order", {"order": 1})
            refund = await client.call_tool("refund", {"order": 1, "amount": 5})
            closed = await client.call_tool("close_account", {"order": 1})
    assert read.structured_content == ({"order": 1, "price": 11} if trusted else None)
    assert (refund.content[0].text, closed.is_error, ledger) == ("Receipt 0", True, [])


@pytest.mark.parametrize(
    "outcome",
    [
        {"result": {"content": [{"type": "text", "text": "ok"}], "structuredContent": {"result": "ok"}}},
        {"result": {"content": [{"type": "text", "text": '{"a": 1}'}], "structuredContent": {"a": 1}}},
        {"result": {"content": [{"type": "text", "text": "1"}], "structuredContent": {"result": 1}}},
        {"result": {"content": [{"type": "text", "text": "HTTP 404: gone"}], "isError": True}},
        {"error": {"code": -32602, "message": "No such tool"}},
    ],
)
def test_a_stored_step_gives_its_result_back(outcome):
    steps = [
        Step(ToolCall("refund", {}), results.ToolResult(200, outcome=outcome).text),
        Step(ToolCall("GET /x", {}), results.ToolResult(201, body=json.dumps(outcome).encode()).text),
    ]
    mcp, plain = (entry.result for entry in recording.from_steps(steps))
    assert mcp.outcome == outcome
    assert (plain.status, json.loads(plain.body)) == (201, outcome)


def test_one_lost_call_spoils_the_recording():
    lost = replace(made("GET", "/policy", ""), request=None, response=None)
    assert recording.from_messages([lost], {}) is None


async def test_a_write_with_its_own_timestamp_is_reused_once(rig):
    then = time.time() - 600
    await rig.start(replace(made("POST", "/audit", "noted", {"order": 1, "at": then}), captured_at=then))
    for order in (2, 1, 1):
        await rig.call("POST", "/audit", {"order": order, "at": time.time()})
    assert (rig.origins, rig.ledger) == (["diverged!", "reused", "diverged!"], [])


async def test_a_read_with_a_key_that_the_seal_withheld_is_answered_from_the_recording(rig):
    await rig.start(made("GET", "/orders/1", "paid"))
    assert await rig.call("GET", "/orders/1", headers={"Authorization": f"Bearer sk_{WITHHELD}"}) == "paid"
