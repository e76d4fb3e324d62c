"""Hosts, tokens, sign-in and cross-site requests, against the real application."""

import re
import time

import aiohttp
import pytest

from shadow.config import Config
from shadow.config.server import ServerSettings
from shadow.core.errors import UserError
from shadow.server.app import build_app
from shadow.server.guard import Access, Guard
from shadow.server.passes import COOKIE, PASS_SECONDS, Passes
from tests.shadow.server.dashboard.world import serving

TOKENS = {Access.FULL: "main-secret", Access.READ: "read-secret", Access.FEEDBACK: "thumb-secret"}
THUMB = {"request_id": "r", "thumbs": "up"}


@pytest.fixture
async def call(request, tmp_path):
    """Calls a server that has the tokens, unless the test gives it a guard."""
    guard = getattr(request, "param", Guard(TOKENS, public_host="shadow.test"))
    config = Config(data_dir=tmp_path, server={"public_url": "https://shadow.test"})
    async with serving(config, guard) as (backend, url), aiohttp.ClientSession(url) as session:

        async def call(method, path, token=None, headers=None, **options):
            headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
            async with session.request(
                method, path, headers=headers, allow_redirects=False, **options
            ) as reply:
                reply.body = await reply.text()
                return reply

        call.store = backend.store
        call.routes = build_app(backend, guard).router.routes()
        yield call


def test_an_address_that_others_can_reach_needs_a_token(monkeypatch):
    monkeypatch.delenv("SHADOW_TOKEN", raising=False)
    assert not Guard.from_settings(ServerSettings()).locked
    with pytest.raises(UserError, match="Set SHADOW_TOKEN"):
        Guard.from_settings(ServerSettings(listen="0.0.0.0:8090"))


async def test_without_a_token_only_the_probes_the_styles_and_signing_in_answer(call):
    answered = set()
    for route in call.routes:
        path = re.sub(r"{\w+}", "x", route.resource.canonical.replace("{hook}", "promote"))
        if (await call(route.method, path)).status != 401:
            answered.add(path)
    assert answered == {"/healthz", "/readyz", "/static/x", "/signin", "/signout"}


async def test_the_lesser_tokens_open_only_their_own_routes(call):
    async def statuses(token):
        reads = [await call("GET", path, token) for path in ("/api/v1/status", "/api/v1/samples", "/")]
        return [each.status for each in (*reads, await call("POST", "/api/v1/feedback", token, json=THUMB))]

    assert await statuses("main-secret") == [200, 200, 200, 200]
    assert await statuses("read-secret") == [200, 403, 403, 403]
    assert await statuses("thumb-secret") == [403, 403, 403, 200]
    assert await statuses("wrong") == [401, 401, 401, 401]


async def test_signing_in_gives_a_cookie_that_is_not_the_token_and_cannot_stand_for_it(call):
    for token in ("read-secret", "wrong", "ünïcode", ""):
        assert not (await call("POST", "/signin", data={"token": token})).cookies
    reply = await call("POST", "/signin", data={"token": "main-secret", "next": "/trends?weeks=2"})
    cookie = reply.cookies[COOKIE]
    assert reply.headers["Location"] == "/trends?weeks=2"
    assert "main-secret" not in cookie.value
    assert (cookie["httponly"], cookie["secure"], cookie["samesite"]) == (True, True, "Lax")
    assert (await call("GET", "/", headers={"Cookie": f"{COOKIE}={cookie.value}"})).status == 200
    assert (await call("GET", "/", cookie.value)).status == 401


async def test_a_pass_that_has_expired_was_altered_or_outlived_its_token_is_refused(call):
    now = time.time()
    expired = Passes("main-secret").issue(now - PASS_SECONDS - 1)
    for value in (expired, f"9{expired}", Passes("former").issue(now), "main-secret", "."):
        assert (await call("GET", "/", headers={"Cookie": f"{COOKIE}={value}"})).status == 401


async def test_signing_out_ends_that_pass_alone_and_for_good(call):
    signed_in = [await call("POST", "/signin", data={"token": "main-secret"}) for _ in range(2)]
    cookies = [reply.cookies[COOKIE].value for reply in signed_in]
    headers = [{"Cookie": f"{COOKIE}={cookie}"} for cookie in cookies]
    await call("POST", "/signout", headers=headers[0])
    assert [(await call("GET", "/api/v1/samples", headers=own)).status for own in headers] == [401, 200]
    after_restart = Passes("main-secret")
    assert [await after_restart.admits(cookie, call.store) for cookie in cookies] == [False, True]


@pytest.mark.parametrize("variable", ["SHADOW_READ_TOKEN", "SHADOW_FEEDBACK_TOKEN"])
def test_a_lesser_token_without_the_main_one_is_refused(monkeypatch, variable):
    monkeypatch.delenv("SHADOW_TOKEN", raising=False)
    monkeypatch.setenv(variable, "lesser")
    with pytest.raises(UserError, match=f"{variable} is set, but without SHADOW_TOKEN"):
        Guard.from_settings(ServerSettings())


async def test_guessing_is_cut_short_at_the_form(call):
    statuses = [(await call("POST", "/signin", data={"token": "guess"})).status for _ in range(11)]
    assert statuses == [401] * 10 + [429]
    assert not (await call("POST", "/signin", data={"token": "main-secret"})).cookies


async def test_guessing_is_cut_short_at_the_api_but_one_stale_token_locks_nobody_out(call):
    assert {(await call("GET", "/api/v1/status", "stale")).status for _ in range(20)} == {401}
    assert (await call("GET", "/api/v1/status", "main-secret")).status == 200
    statuses = [(await call("GET", "/api/v1/status", f"guess-{number}")).status for number in range(10)]
    assert statuses == [401] * 9 + [429]


async def test_signing_in_leads_only_to_a_page_of_ours(call):
    for target in ("//other.test", "/\\other.test", "https://other.test", "/\t/other.test"):
        reply = await call("POST", "/signin", data={"token": "main-secret", "next": target})
        assert reply.headers["Location"] == "/"


@pytest.mark.parametrize("call", [Guard({})], indirect=True)
async def test_an_open_server_refuses_foreign_hosts_and_changes_from_other_sites(call):
    assert (await call("GET", "/", headers={"Host": "localhost:1"})).status == 200
    assert (await call("GET", "/", headers={"Host": "shadow.test"})).status == 403
    for headers, status in (
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "null"}, 403),
    ):
        assert (await call("POST", "/api/v1/feedback", headers=headers, json=THUMB)).status == status


async def test_a_cookie_does_not_let_another_site_make_a_change(call):
    headers = {"Cookie": f"{COOKIE}={Passes('main-secret').issue(time.time())}", "Host": "shadow.test"}
    for origin, status in (("https://shadow.test", 200), ("https://other.test", 403)):
        reply = await call("POST", "/api/v1/forget", headers=headers | {"Origin": origin}, json={"key": "k"})
        assert reply.status == status


async def test_pages_records_and_errors_all_carry_the_strict_policy(call):
    for path, token in (("/", "main-secret"), ("/api/v1/status", "main-secret"), ("/", None)):
        headers = (await call("GET", path, token, {"Accept": "text/html"})).headers
        assert headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert (headers["X-Content-Type-Options"], headers["Cache-Control"]) == ("nosniff", "no-store")
