import asyncio
import socket
from contextlib import asynccontextmanager

import aiohttp
import pytest
import uvicorn
from fastapi import FastAPI
from fastapi.middleware.trustedhost import TrustedHostMiddleware

from sampler.settings import ProductionSettings
from tests.sampler.rig import Front, until


@pytest.mark.parametrize(
    ("url", "keeps"),
    [
        ("http://127.0.0.1:8000", True),
        ("http://agent:8000", True),
        ("http://agent.prod.svc.cluster.local", True),
        ("http://10.2.3.4", True),
        ("https://api.openai.com", False),
        ("http://gateway.example.com", False),
    ],
)
def test_an_application_beside_us_gets_the_clients_host_and_a_provider_its_own(url, keeps):
    assert ProductionSettings(url=url).gets_client_host is keeps
    assert ProductionSettings(url=url, preserve_host=not keeps).gets_client_host is not keeps


@asynccontextmanager
async def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
        task = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        await task


async def test_a_stock_fastapi_app_with_allowed_hosts_answers_and_redirects_as_without_us():
    app = FastAPI()
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["agent.example.com"])
    app.post("/chat")(lambda: "hello")
    async with serving(app) as url, aiohttp.ClientSession(headers={"Host": "agent.example.com"}) as client:
        front = Front(url, {}, {}, {})
        await front.sidecar.start(front.listener)
        assert await (await client.post(f"{front.url}/chat")).json() == "hello"
        redirect = await client.post(f"{front.url}/chat/", allow_redirects=False)
        assert redirect.headers["Location"] == "http://agent.example.com/chat"
        await front.sidecar.stop()
