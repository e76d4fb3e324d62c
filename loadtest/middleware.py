"""python -m loadtest.middleware: the CPU that the middleware adds to a request at 1%, beside the proxy's.

One scripted FastAPI agent runs on uvicorn in four ways, which take turns: plain, plain again as a control,
with the middleware, and behind the proxy. Exits 1 if a figure misses its target.
"""

import argparse
import asyncio
import os
import sys
from functools import partial
from pathlib import Path
from statistics import median

import aiohttp
import uvloop
from fastapi import FastAPI, Request, Response

from loadtest.figures import Figure, ratio, show
from loadtest.proxy.rig import ANSWER, CHAT, QUESTION, Rig, Server
from loadtest.proxy.speed import interleave
from sampler.queue import QueueSettings, open_queue
from tests.waiting import free_port

RATE = 0.01
REQUESTS, CONNECTIONS = 3200, 32
HEADERS = {"Content-Type": "application/json", "Authorization": "Bearer sk-scripted-0123456789"}
# This is long enough for the middleware's thread to post, and for the queue to be written.
SETTLE_SECONDS = 1


def plain_agent() -> FastAPI:
    app = FastAPI()

    @app.post(CHAT)
    async def chat(request: Request) -> Response:
        await request.body()
        return Response(ANSWER, media_type="application/json")

    return app


def sampled_agent() -> FastAPI:
    from shadow_asgi import ShadowMiddleware

    app = plain_agent()
    app.add_middleware(ShadowMiddleware, url=os.environ["LISTENER_URL"], rate=RATE)
    return app


async def start_agent(rig: Rig, factory: str) -> Server:
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "--factory", f"loadtest.middleware:{factory}"]
    command += [
        "--app-dir",
        Path(__file__).parent.parent / "middleware",
        "--port",
        str(port),
        "--no-access-log",
    ]
    return await rig.start(command, port, rig.folder())


async def start_listener(rig: Rig) -> Server:
    folder, port = rig.folder(), free_port()
    (folder / "shadow.toml").write_text(f"data_dir = '{folder}'\ningest.listen = '127.0.0.1:{port}'")
    command = [sys.executable, "-m", "shadow", "ingest", "--config", folder / "shadow.toml"]
    return await rig.start(command, port, folder)


async def cpu_of(client: aiohttp.ClientSession, *servers: Server) -> list[float]:
    """Sends one round to the first server, and returns each server's microseconds of CPU a request."""

    async def ask_in_turn() -> None:
        for _ in range(REQUESTS // CONNECTIONS):
            async with client.post(servers[0].url + CHAT, data=QUESTION, headers=HEADERS) as response:
                assert await response.text() == ANSWER

    before = [server.cpu() for server in servers]
    await asyncio.gather(*(ask_in_turn() for _ in range(CONNECTIONS)))
    await asyncio.sleep(SETTLE_SECONDS if len(servers) > 1 else 0)
    return [(server.cpu() - cpu) / REQUESTS * 1e6 for server, cpu in zip(servers, before, strict=True)]


async def queued_samples(listener: Server) -> int:
    async with open_queue(QueueSettings(), listener.folder) as queue:
        return await queue.backlog()


async def measure(rig: Rig, rounds: int) -> list[Figure]:
    listener = await start_listener(rig)
    os.environ["LISTENER_URL"] = listener.url
    plain, control = await start_agent(rig, "plain_agent"), await start_agent(rig, "plain_agent")
    sampled, proxy = await start_agent(rig, "sampled_agent"), await rig.shadow(plain.url, RATE)
    client = await rig.enter_async_context(aiohttp.ClientSession())
    ways = {
        "plain": [plain],
        "middleware": [sampled, listener],
        "control": [control],
        "proxy": [proxy, plain],
    }
    measures = {name: partial(cpu_of, client, *servers) for name, servers in ways.items()}
    # The first round warms each process up.
    await interleave(1, measures)
    runs = await interleave(rounds, measures)

    def added_to_plain(name: str) -> list[float]:
        return [run[0] - base[0] for run, base in zip(runs[name], runs["plain"], strict=True)]

    added = added_to_plain("middleware")
    proxys, listeners = [run[0] for run in runs["proxy"]], [run[1] for run in runs["middleware"]]
    both = [sum(parts) for parts in zip(added, listeners, strict=True)]
    queued_share = await queued_samples(listener) / ((rounds + 1) * REQUESTS)
    return [
        Figure("CPU a request: the plain agent", median(run[0] for run in runs["plain"]), "µs"),
        Figure("added by nothing (the control)", median(added_to_plain("control")), "µs"),
        Figure("added by the middleware", median(added), "µs"),
        Figure("added by the listener's process", median(listeners), "µs"),
        Figure("added by the proxy's process", median(proxys), "µs"),
        # A middleware that delivered nothing would flatter the figures.
        Figure("requests that the listener queued", 100 * queued_share, "%", at_least=80 * RATE),
        ratio("middleware / proxy", added, proxys, at_most=1),
        ratio("middleware and listener / proxy", both, proxys),
    ]


async def main() -> bool:
    parser = argparse.ArgumentParser(prog="python -m loadtest.middleware")
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    async with Rig() as rig:
        figures = await measure(rig, rounds)
    for figure in figures:
        show(figure)
    return any(figure.missed for figure in figures)


if __name__ == "__main__":
    sys.exit(uvloop.run(main()))
