"""The real clients carry each request's own tie, and only to the hosts that are named."""

import asyncio
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import httpx
import httpx2
import pytest
import requests
import slack_sdk
import urllib3
from aiohttp import web
from fastapi import FastAPI

from shadow_asgi import Baggage, BaggageMiddleware

TIE = f"shadow.sample={'a' * 32}"


@pytest.fixture
def echo(services):
    """Starts a server that answers with the baggage and the body that it got, or redirects to `to`."""

    async def answer(request):
        if "to" in request.query:
            raise web.HTTPTemporaryRedirect(request.query["to"])
        return web.Response(text="|".join(request.headers.getall("baggage", ())) + await request.text())

    def start():
        app = web.Application()
        app.router.add_route("*", "/", answer)
        return services.serve(app)

    return start


def blocking(client):
    async def post(url, headers=None, body=b""):
        field = "data" if client is requests else "content"
        options = {} if client is requests else {"follow_redirects": True, "verify": False}

        def call():
            return client.post(url, headers=headers, **{field: body}, **options).text

        # Unlike `to_thread`, this copies no context.
        return await asyncio.get_running_loop().run_in_executor(None, call)

    return post


def asynchronous(module):
    async def post(url, headers=None, body=b""):
        async with module.AsyncClient(follow_redirects=True, verify=False) as client:
            return (await client.post(url, headers=headers, content=body)).text

    return post


async def with_aiohttp(url, headers=None, body=b""):
    async with aiohttp.request("POST", url, headers=headers, data=body) as response:
        return await response.text()


CLIENTS = {
    "httpx": blocking(httpx),
    "httpx async": asynchronous(httpx),
    "httpx2": blocking(httpx2),
    "httpx2 async": asynchronous(httpx2),
    "requests": blocking(requests),
    "aiohttp": with_aiohttp,
}
each_client = pytest.mark.parametrize("post", CLIENTS.values(), ids=CLIENTS)


@each_client
async def test_concurrent_requests_each_pass_on_their_own_tie_and_nothing_else(post, echo):
    app, tools = FastAPI(), echo()
    app.add_middleware(BaggageMiddleware)

    @app.get("/async")
    async def on_the_loop():
        await asyncio.sleep(0.01)
        return await post(tools)

    @app.get("/sync")
    def in_a_thread():
        return asyncio.run(post(tools))

    ties = [f"shadow.replay={number:032x}" if number % 3 else "" for number in range(24)]
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://agent") as agent:
        asked = [
            agent.get("/sync" if number % 2 else "/async", headers={"baggage": f"user=ana,{tie}"})
            for number, tie in enumerate(ties)
        ]
        assert [reply.json() for reply in await asyncio.gather(*asked)] == ties


@each_client
async def test_a_third_party_gets_no_tie_even_by_a_redirect(post, echo):
    tools, third_party = echo(), echo()
    with Baggage([tools.removeprefix("http://")]).passing_on(TIE):
        assert await post(tools, {"Baggage": "shadow.sample=0, own=1"}, b";body") == f"{TIE},own=1;body"
        assert await post(third_party) == ""
        assert await post(f"{tools}?to={third_party}", {"baggage": "own=1"}) == "own=1"
        assert await post(f"{third_party}?to={tools}") == TIE


async def test_what_outlives_a_request_does_not_keep_its_tie(echo):
    tools, has_ended = echo(), asyncio.Event()

    async def worker():
        await has_ended.wait()
        return await with_aiohttp(tools)

    with ThreadPoolExecutor(1) as pool:
        with Baggage().passing_on(TIE):
            task = asyncio.create_task(worker())
            assert pool.submit(requests.get, url=tools).result().text == TIE
            with Baggage().passing_on(None):
                assert pool.submit(requests.get, tools).result().text == ""
        has_ended.set()
        assert await task == ""


def with_urllib(url, headers):
    with urllib.request.urlopen(urllib.request.Request(url, headers=headers)) as reply:
        return reply.read().decode()


def with_urllib3(url, headers):
    return urllib3.request("GET", url, headers=headers).data.decode()


@pytest.mark.parametrize("get", [with_urllib, with_urllib3])
def test_the_clients_under_vendors_sdks_carry_the_tie_but_not_to_a_third_party(get, echo):
    tools, third_party = echo(), echo()
    with Baggage([tools.removeprefix("http://")]).passing_on(TIE):
        assert get(tools, {"Baggage": "shadow.sample=0, own=1"}) == f"{TIE},own=1"
        assert get(f"{tools}?to={third_party}", {"baggage": "own=1"}) == "own=1"
        assert get(f"{third_party}?to={tools}", {}) == TIE


def test_slack_s_sdk_carries_the_tie(services):
    async def post_message(request):
        return web.json_response({"ok": True, "baggage": request.headers.get("baggage")})

    app = web.Application()
    app.router.add_post("/chat.postMessage", post_message)
    slack = slack_sdk.WebClient("made-up", base_url=services.serve(app))
    with Baggage().passing_on(TIE):
        assert slack.chat_postMessage(channel="#refunds", text="Done.")["baggage"] == TIE
