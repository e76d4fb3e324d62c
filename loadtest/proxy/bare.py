"""The least that an aiohttp relay can do, tuned: the floor that the proxy is compared with."""

import asyncio
import sys

import aiohttp
import uvloop
from aiohttp import web
from yarl import URL


async def serve(port: int, upstream: str) -> None:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        auto_decompress=False,
    )

    async def relay(request: web.BaseRequest) -> web.StreamResponse:
        url, body = URL(upstream + request.raw_path, encoded=True), await request.read()
        async with session.request(request.method, url, headers=request.headers, data=body) as answer:
            if answer.content_length is not None:
                return web.Response(status=answer.status, headers=answer.headers, body=await answer.read())
            response = web.StreamResponse(status=answer.status)
            await response.prepare(request)
            async for data in answer.content.iter_any():
                await response.write(data)
            return response

    server = web.Server(relay, access_log=None, handler_cancellation=True)
    await asyncio.get_running_loop().create_server(server, "127.0.0.1", port, backlog=4096)
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1]), sys.argv[2]))
