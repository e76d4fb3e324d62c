"""Verdicts through a FastAPI app on uvicorn, the middleware and the listener. The agents are scripted."""

import asyncio
import json
import socket
import threading
import time
from contextlib import asynccontextmanager

import aiohttp
import uvicorn
from fastapi import FastAPI, Request
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import StreamingResponse

from shadow.gate import status
from shadow.ingest.listener import Listener
from shadow_asgi import ShadowMiddleware
from tests.sampler.rig import until
from tests.shadow.live.rig import CHAT, ENOUGH, RIGHT, WRONG, completion
from tests.waiting import free_port


def agent(listener_url, streamed_ending="Friday."):
    """The same code for every side, middleware included, as a team would deploy it."""
    app = FastAPI()
    app.add_middleware(ShadowMiddleware, url=listener_url, rate=1)
    app.add_middleware(GZipMiddleware, minimum_size=1)

    async def events():
        for text, finish in [("It ships on ", None), (streamed_ending, "stop")]:
            choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish}
            yield f"data: {json.dumps({'model': 'm', 'choices': [choice]})}\n\n"
        yield "data: [DONE]\n\n"

    @app.post(CHAT)
    async def chat(request: Request):
        if (await request.json())["stream"]:
            return StreamingResponse(events(), media_type="text/event-stream")
        return completion(RIGHT)

    return app


@asynccontextmanager
async def served(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, loop="asyncio"))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        thread = threading.Thread(target=server.run, args=([listening],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        finally:
            server.should_exit = True
            await asyncio.to_thread(thread.join)


async def ask(client, url, number):
    body = {"model": "m", "messages": [{"role": "user", "content": f"Order {number}?"}], "stream": number % 2}
    async with client.post(url + CHAT, json=body) as response:
        assert "Friday" in await response.text()


async def test_a_twin_is_promoted_and_a_saboteur_of_streams_is_blocked(live):
    address = f"127.0.0.1:{free_port()}"
    url = f"http://{address}"
    async with served(agent(url)) as twin, served(agent(url, WRONG)) as saboteur:
        candidates = [{"name": "twin", "url": twin}, {"name": "saboteur", "url": saboteur}]
        await live.start({}, candidates=candidates, ingest={"listen": address})
        async with Listener(live.config, live.queue).serving():
            # Production stops at once, so its last samples leave with its shutdown.
            async with served(agent(url)) as production, aiohttp.ClientSession() as client:
                for first in range(0, ENOUGH, 10):
                    await asyncio.gather(*(ask(client, production, first + step) for step in range(10)))
            ended_at = time.time()

            async def is_settled():
                await asyncio.sleep(0.5)
                if await live.queue.backlog():
                    return None
                ledger = await status.read(live.store, live.config)
                is_past = ledger.watermark and ledger.watermark.timestamp() > ended_at + 2
                return ledger if is_past and not ledger.on_the_way else None

            ledger = await until(is_settled, 200)
            assert (ledger.stages.sampled, ledger.stages.stored, ledger.dropped) == (ENOUGH, ENOUGH, {})
            assert await live.outcomes() == {"twin": "promote", "saboteur": "block"}
