"""Resident memory: idle, with many streams, and through what could make it grow."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable
from statistics import median

import aiohttp

from loadtest.figures import Figure
from loadtest.proxy.rig import CHAT, QUESTION, Rig, Server, production


async def _client(rig: Rig) -> aiohttp.ClientSession:
    return await rig.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))


async def _readings(server: Server, work: Awaitable[None]) -> list[float]:
    task, readings = asyncio.ensure_future(work), [server.megabytes()]
    while not task.done():
        await asyncio.sleep(0.02)
        readings.append(server.megabytes())
    await task
    return readings


async def memory(rig: Rig) -> list[Figure]:
    url, client = await rig.serve(production), await _client(rig)
    proxy = await rig.shadow(url, 0.01)
    idle = proxy.megabytes()
    streams = [await client.post(f"{proxy.url}{CHAT}?events=99&gap=1", data=QUESTION) for _ in range(2000)]
    await asyncio.sleep(2)
    busy = proxy.megabytes()
    assert await proxy.metric("shadow_proxy_open_requests") == 2000
    for stream in streams:
        stream.close()

    async def gigabyte() -> AsyncIterator[bytes]:
        for _ in range(1000):
            yield bytes(10**6)

    async def upload(server: Server) -> None:
        async with client.post(server.url + CHAT, data=gigabyte(), raise_for_status=True) as response:
            await response.read()

    async def read_slowly(server: Server) -> None:
        async with client.post(f"{server.url}{CHAT}?events=5000&size=1000", data=QUESTION) as response:
            for _ in range(500):
                await response.content.readexactly(50_000)
                await asyncio.sleep(0.01)

    figures = [
        Figure("idle", idle, "MB", at_most=70),
        Figure("with 2,000 open streams", busy, "MB", at_most=130),
    ]
    for name, work in {"a 1 GB upload": upload, "a 1 GB stream read slowly": read_slowly}.items():
        # A sampled exchange is held until it passes max_sample_size, which is 17 MB.
        for rate, allowance in {0: 5, 1: 5 + 17}.items():
            server = await rig.shadow(url, rate)
            readings = await _readings(server, work(server))
            label = f"growth in {name}, {'sampled' if rate else 'not sampled'}"
            figures.append(Figure(label, max(readings) - readings[0], "MB", at_most=allowance))
    return figures


async def soak(rig: Rig, minutes: float) -> list[Figure]:
    """About 100 requests a second, all sampled: plain, streamed, and abandoned halfway."""
    proxy, client = await rig.shadow(await rig.serve(production), 1), await _client(rig)
    await rig.evaluate(proxy, seconds_each=0.1)
    end = time.monotonic() + 60 * minutes

    async def call(query: str, leave: bool) -> None:
        while time.monotonic() < end:
            async with client.post(
                proxy.url + CHAT + query, data=QUESTION, raise_for_status=True
            ) as response:
                await (response.content.readany() if leave else response.read())
            await asyncio.sleep(0.08)

    kinds = [("", False)] * 6 + [("?events=10&gap=0.01", False)] * 3 + [("?events=10&gap=0.01", True)]
    readings = await _readings(proxy, asyncio.gather(*(call(*kind) for kind in kinds)))
    tenth = len(readings) // 10
    growth = median(readings[-tenth:]) - median(readings[tenth : 2 * tenth])
    return [Figure(f"growth in a {minutes:g}-minute soak, after its first tenth", growth, "MB", at_most=5)]
