"""What a sealed candidate's calls reach, by every way of connecting."""

import asyncio
import json
import ssl
import time
import tomllib
from dataclasses import asdict

import aiohttp
import pytest
from aiohttp import web

from judges import Step, ToolCall
from sampler import Request
from shadow.config import Config
from shadow.config.reach import Destination, pattern_of
from shadow.core.errors import UserError
from shadow.core.skips import Skip
from shadow.reports.refused import refused_advice
from shadow.storage.refused_routes import Tried
from shadow.tools import recording
from shadow.tools.refusals import WITHHELD
from shadow.tools.sealed.allowance import obstacle_to
from shadow.tools.sealed.authority import Authority, lasting_secret

DAY = 24 * 3600


async def raw(rig, message, *, preamble=b"", server_name=None):
    reader, writer = await asyncio.open_connection("127.0.0.1", rig.port)
    writer.write(preamble)
    if server_name:
        await writer.start_tls(rig.trust, server_hostname=server_name)
    writer.write(message)
    try:
        return await reader.read()
    except ConnectionResetError:
        return b""
    finally:
        writer.close()


def get(host, target="/x"):
    return f"GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n".encode()


async def test_an_allowed_host_is_reached_by_every_way_of_connecting(rig):
    await rig.open(allow=[rig.upstream])
    destination = f"DESTINATION {rig.upstream}\r\n".encode()
    assert await rig.call("GET", f"https://{rig.upstream}/x") == (200, {"real": True})
    assert b"real" in await raw(rig, get(rig.upstream), server_name="localhost")
    assert b"real" in await raw(rig, get("elsewhere.test", f"https://{rig.upstream}/x"))
    assert b"real" in await raw(rig, get("elsewhere.test"), preamble=destination, server_name="localhost")
    assert [headers["Host"] for _, _, headers, _ in rig.ledger] == [rig.upstream] * 4


async def test_no_other_call_goes_anywhere(rig):
    await rig.open(allow=["models.test", f"GET {rig.upstream}/open/*"])
    for method in ("GET", "POST", "DELETE", "PURGE"):
        assert (await rig.call(method, f"https://{rig.upstream}/x"))[0] == 403
    assert (await rig.call("GET", "http://other.test/x"))[0] == 403
    assert (await rig.call("POST", f"https://{rig.upstream}/open/1"))[0] == 403
    assert (await rig.call("GET", f"https://{rig.upstream}/open/1?_method=DELETE"))[0] == 403
    assert b"403" in await raw(rig, get(rig.upstream, "/open/%2e%2e/x"), server_name="localhost")
    assert b"403" in await raw(rig, get(rig.upstream, "/open/1"), server_name="other.test")
    assert rig.ledger == []
    assert (await rig.call("GET", f"https://{rig.upstream}/open/1"))[0] == 200


async def test_an_allowed_call_streams_and_carries_nothing_of_shadows(rig):
    await rig.open(allow=[rig.upstream])
    first_was_read = asyncio.Event()

    async def stream(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"first\n")
        await first_was_read.wait()
        request.transport.abort()
        return response

    rig.handler = stream
    headers = {"baggage": f"shadow.replay={'a' * 32},team=x", "X-Shadow-Id": "s", "Authorization": "Bearer k"}
    async with rig.client.post(f"https://{rig.upstream}/v1/responses", headers=headers, data=b"{}") as reply:
        assert await reply.content.readline() == b"first\n"
        first_was_read.set()
        with pytest.raises(aiohttp.ClientPayloadError):
            await reply.read()
    ((_, _, sent, body),) = rig.ledger
    assert (sent["baggage"], sent["Authorization"], body) == ("team=x", "Bearer k", b"{}")
    assert "shadow" not in json.dumps(sent).lower()


@pytest.mark.parametrize(
    ("entry", "call", "tools", "obstacle"),
    [
        ("api.openai.com", "POST /v1/responses", [{"type": "function"}], None),
        ("api.openai.com", "POST /v1/responses", [{"type": "mcp"}], "hosted_tool"),
        ("models.test", "POST /v1/messages", [{"type": "web_search_20250305"}], "hosted_tool"),
        ("api.openai.com", "GET /v1/models", [], None),
        ("api.openai.com", "DELETE /v1/files/f", [], "not_a_model"),
        ("api.openai.com", "POST /v1/threads/t/messages", [], "not_a_model"),
        ("POST api.openai.com/v1/vector_stores/*/search", "POST /v1/vector_stores/v/search", [], None),
        ("models.test", "POST /anything", [], None),
    ],
)
def test_an_allowance_is_for_models(entry, call, tools, obstacle):
    request, pattern = Request(*call.split(), (), json.dumps({"tools": tools}).encode()), pattern_of(entry)
    destination = Destination(pattern.host, 443)
    assert obstacle_to(request, destination, [pattern], allow_hosted_tools=False) == obstacle


async def test_a_declared_tool_is_a_replay_at_its_own_url_and_at_productions_listener(rig):
    calls = {"GET /orders/{id}": {"effect": "read"}}
    url = f"https://{rig.upstream}/api"
    tool = {"name": "shop", "url": url, "record_listen": "127.0.0.1:7001", "calls": calls}
    await rig.open([tool], allow=[rig.upstream])
    refund = Step(ToolCall("POST /refunds", {"amount": 5, "idempotency_key": "a"}), '{"id": 1}')
    replies = []

    async def act(_):
        for base in (url, "http://localhost:7001", url):
            replies.append(
                await rig.call("POST", f"{base}/refunds", json={"amount": 5, "idempotency_key": "b"})
            )

    steps = await rig.steps(act, recording.from_steps([refund, refund]))
    assert [step.origin for step in steps] == ["reused", "reused", "diverged"]
    assert [status for status, _ in replies] == [200, 200, 403]
    assert rig.ledger == []


async def test_a_stand_in_answers_for_a_host_that_production_does_not_record_and_is_no_step(rig):
    await rig.open(stand_ins={"chat.test": {"ok": True}, "POST chat.test/users/*": {"id": 7}})

    async def act(_):
        assert await rig.call("POST", "https://chat.test/post") == (200, {"ok": True})
        assert await rig.call("POST", "https://chat.test/users/new") == (200, {"id": 7})
        assert await rig.call("POST", "https://collector.test/v1/traces") == (200, {})

    assert await rig.steps(act) == ()
    assert rig.gateway.tried() == []


async def test_a_refused_call_is_a_step_without_its_credentials(rig):
    await rig.open()
    secret = "Zx81kQp0aLm27vBn54TyUi90"

    async def act(_):
        url = f"https://hooks.test/services/alice/{secret}?token={secret}&to=ops"
        await rig.call("POST", url, json={"text": "hi", "api_key": secret}, headers={"X-Api-Key": secret})

    (step,) = await rig.steps(act)
    assert (step.call.name, step.origin) == ("POST https://hooks.test/services/alice/*", "refused")
    assert (step.call.arguments["text"], step.call.arguments["to"]) == ("hi", "ops")
    assert secret not in repr(step)
    assert [(tried.host, tried.route) for tried in rig.gateway.tried()] == [
        ("hooks.test", "POST /services/*/*")
    ]


async def test_a_database_a_mail_server_and_a_client_with_its_own_roots_are_refused_steps(rig):
    await rig.open(allow=["pinned.test"])

    async def act(_):
        assert await raw(rig, b"\0\0\0\x08\x04\xd2\x16/", preamble=b"DESTINATION db.test:5432\r\n") == b""
        assert await raw(rig, b"", preamble=b"DESTINATION mail.test:25\r\n") == b""
        with pytest.raises(aiohttp.ClientConnectorCertificateError):
            await rig.client.get("https://pinned.test/", ssl=ssl.create_default_context())
        await asyncio.sleep(0.1)

    names = [step.call.name for step in await rig.steps(act)]
    assert names == ["CONNECT db.test:5432", "CONNECT mail.test:25", "CONNECT pinned.test"]
    assert [tried.obstacle for tried in rig.gateway.tried()] == ["not_http", "not_http", "untrusted"]


async def test_an_allowed_host_that_the_gateway_cannot_reach_is_not_the_candidates_failure(rig):
    await rig.open(allow=["localhost:9"])
    with pytest.raises(Skip, match="cannot reach https://localhost:9"):
        await rig.steps(lambda _: rig.call("POST", "https://localhost:9/v1/responses", json={}))


async def test_a_reload_takes_effect_and_the_bundle_can_be_fetched(rig):
    await rig.open()
    config = rig.config(allow=[rig.upstream])
    rig.gateway.reload(config.candidates[0], config)
    assert (await rig.call("GET", f"https://{rig.upstream}/x"))[0] == 200
    bundle = await raw(rig, get(rig.address, "/.shadow/ca.pem"))
    assert b"BEGIN CERTIFICATE" in bundle
    assert b"PRIVATE" not in bundle


async def test_a_client_on_the_network_reads_nothing_from_a_tool_outside_a_replay(rig, monkeypatch):
    monkeypatch.setattr("shadow.tools.sealed.gateway.is_loopback", lambda _: False)
    url, calls = f"https://{rig.upstream}", {"GET /orders/{id}": {"effect": "read"}}
    await rig.open([{"name": "shop", "url": url, "record_listen": "127.0.0.1:7001", "calls": calls}])
    assert (await rig.call("GET", f"{url}/orders/1"))[0] == 403
    assert rig.ledger == []


@pytest.mark.parametrize(
    "message",
    [
        b"GET / HTTP/1.0\r\n\r\n",
        b"GET /%ff?%fe=1 HTTP/1.0\r\nHost: \xff:99999999\r\nbaggage: \xff\r\n\r\n",
        b"GET http://u:p@[::1]:0 HTTP/1.0\r\n\r\n",
        b"CONNECT  HTTP/1.1\r\n\r\nOPTIONS * HTTP/1.0\r\n\r\n",
        b"POST / HTTP/1.0\r\nHost: a.test\r\nContent-Encoding: gzip\r\nContent-Length: 2\r\n\r\n\xff{",
        b"POST / HTTP/1.0\r\nHost: a.test\r\nContent-Length: 9000\r\n\r\n" + b"[" * 9000,
    ],
    ids=["no host", "not text", "user and IPv6", "empty tunnel", "damaged", "nested"],
)
async def test_an_odd_request_is_refused_like_any_other(rig, message):
    await rig.open()

    async def act(_):
        assert b" 403 " in await raw(rig, message)

    (step,) = await rig.steps(act)
    assert json.dumps(
        [step.call.name, step.call.arguments, asdict(rig.gateway.tried()[0])], ensure_ascii=False
    ).encode()


async def test_a_malformed_request_is_not_quoted_in_the_log(rig, caplog):
    await rig.open()
    assert b" 400 " in await raw(rig, b"GET / HTTP/1.1\r\nAuthorization: Bearer sk-1234\0\r\n\r\n")
    assert "sk-1234" not in caplog.text


def shake_hands(server, client):
    to_server, to_client = ssl.MemoryBIO(), ssl.MemoryBIO()
    asking = client.wrap_bio(to_client, to_server, server_hostname="shop.test")
    answering = server.wrap_bio(to_server, to_client, server_side=True)
    for side in (asking, answering):
        with pytest.raises(ssl.SSLWantReadError):
            side.do_handshake()
    asking.do_handshake()
    return asking.getpeercert()


def test_a_candidate_that_started_months_ago_trusts_a_restarted_gateways_short_lived_authority(tmp_path):
    months_ago = Authority(lasting_secret(tmp_path), lambda: time.time() - 300 * DAY)
    client = ssl.create_default_context(cadata=months_ago.bundle().decode())
    shake_hands(Authority(lasting_secret(tmp_path)).context_for("shop.test"), client)
    for root in client.get_ca_certs():
        assert (
            ssl.cert_time_to_seconds(root["notAfter"]) - ssl.cert_time_to_seconds(root["notBefore"])
            == 9 * DAY
        )
    assert (tmp_path / "gateway.key").stat().st_mode & 0o077 == 0
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(Authority(b"another secret").context_for("shop.test"), client)


def test_a_short_secret_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("SHADOW_GATEWAY_SECRET", "short")
    with pytest.raises(UserError, match="SHADOW_GATEWAY_SECRET"):
        lasting_secret(tmp_path)


async def test_a_model_s_key_that_the_seal_withheld_is_a_fault_of_the_set_up(rig):
    await rig.open(allow=[rig.upstream])

    async def act(_):
        key = {"Authorization": f"Bearer sk-{WITHHELD}"}
        await rig.call("POST", f"https://{rig.upstream}/v1/chat/completions", json={}, headers=key)

    with pytest.raises(Skip, match="name it in pass_env") as raised:
        await rig.steps(act)
    assert (raised.value.reason, rig.ledger) == ("candidate_setup", [])


@pytest.mark.parametrize(
    ("routes", "allow"),
    [
        (["POST /v1/chat/completions"], ["shop.test"]),
        (["GET /orders/*"], ["GET shop.test"]),
        (["GET /orders/*", "POST /v1/refunds"], None),
        ([""], None),
    ],
)
def test_the_advice_never_offers_to_allow_a_write(routes, allow):
    tried = [Tried("build", "https", "shop.test", 443, route, "undeclared", 1, 1) for route in routes]
    advice = refused_advice(tried, Config())
    assert tomllib.loads(advice[advice.index("#") :]).get("allow") == allow
