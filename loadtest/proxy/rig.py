"""The processes under test, a scripted production, a scripted evaluator, and wrk."""

import asyncio
import json
import os
import random
import shutil
import string
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from sampler.queue import open_queue
from sampler.queue.settings import QueueSettings
from tests.waiting import free_port

CHAT = "/v1/chat/completions"
NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")


def prose(size: int) -> str:
    """Made-up words, which compress about as well as real ones."""
    draw = random.Random(size)
    words = ["".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 9))) for _ in range(400)]
    return " ".join(draw.choices(words, k=size))[:size]


QUESTION = json.dumps({"model": "m", "messages": [{"role": "user", "content": prose(4035)}]})
ANSWER = json.dumps({"choices": [{"message": {"content": prose(2005)}}]})
EVENT = f"data: {json.dumps({'choices': [{'delta': {'content': prose(150)}}]})}\n\n".encode()


@dataclass
class Server:
    process: psutil.Popen
    url: str
    folder: Path
    admin: str = ""

    def cpu(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6

    def pin(self) -> None:
        """Keeps all of its threads to one core, which is the same for every server."""
        for thread in self.process.threads():
            os.sched_setaffinity(thread.id, {min(os.sched_getaffinity(0))})

    async def metric(self, *names: str) -> float:
        async with aiohttp.request("GET", f"{self.admin}/metrics") as response:
            families = text_string_to_metric_families(await response.text())
        return sum(row.value for family in families for row in family.samples if row.name in names)

    async def settle(self) -> None:
        """Wait for the buffer to empty, so that the work of queueing is paid for."""
        async with asyncio.timeout(90):
            while self.admin and await self.metric("shadow_proxy_capture_bytes", "shadow_proxy_buffer_bytes"):
                await asyncio.sleep(0.1)


class Rig(AsyncExitStack):
    """Stops all that it started."""

    def folder(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="shadow-bench-")))

    async def nginx(self, locations: str, upstream: str = "http://127.0.0.1:9") -> Server:
        folder, port = self.folder(), free_port()
        temporary = "".join(
            f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid {folder}/pid; events {{ worker_connections 4096; }}
            http {{
                access_log off; {temporary} keepalive_requests 10000000;
                proxy_http_version 1.1; proxy_set_header Connection "";
                upstream production {{ server {upstream.removeprefix("http://")}; keepalive 128; }}
                server {{ listen 127.0.0.1:{port}; {locations} }}
            }}""")
        return await self.start([NGINX, "-e", folder / "log", "-c", folder / "nginx.conf"], port, folder)

    async def bare(self, upstream: str) -> Server:
        port = free_port()
        return await self.start(
            [sys.executable, "-m", "loadtest.proxy.bare", str(port), upstream], port, self.folder()
        )

    async def shadow(self, upstream: str, rate: float, kafka: str | None = None) -> Server:
        folder, port, admin = self.folder(), free_port(), free_port()
        (folder / "shadow.toml").write_text(
            f"data_dir = '{folder}'\nproduction.url = '{upstream}'\nsampling.rate = {rate}\n"
            f"proxy.listen = '127.0.0.1:{port}'\nproxy.admin_listen = '127.0.0.1:{admin}'\n"
            + (f"queue.kafka = '{kafka}'\nqueue.topic = 'bench-{port}'" if kafka else "")
        )
        command = [sys.executable, "-m", "shadow", "proxy", "--config", folder / "shadow.toml"]
        server = await self.start(command, port, folder)
        server.admin = f"http://127.0.0.1:{admin}"
        await asyncio.sleep(1)
        return server

    async def start(self, command: list, port: int, folder: Path) -> Server:
        with (folder / "log").open("a") as log:
            process = psutil.Popen(command, stderr=log)
        self.callback(process.wait)
        self.callback(lambda: process.poll() is None and process.kill())
        while process.poll() is None:
            with suppress(ConnectionError):
                (await asyncio.open_connection("127.0.0.1", port))[1].close()
                return Server(process, f"http://127.0.0.1:{port}", folder)
            await asyncio.sleep(0.1)
        raise RuntimeError((folder / "log").read_text())

    async def serve(self, handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]) -> str:
        server = web.Server(handler, access_log=None, handler_cancellation=True)
        listening = await asyncio.get_running_loop().create_server(server, "127.0.0.1", 0, backlog=4096)
        self.callback(listening.close)
        return f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}"

    async def evaluate(self, proxy: Server, seconds_each: float) -> None:
        """A scripted evaluator: the real queue consumer, with a handler that only waits."""
        queue = await self.enter_async_context(open_queue(QueueSettings(), proxy.folder))

        async def wait(_: object) -> None:
            await asyncio.sleep(seconds_each)

        task = asyncio.create_task(queue.consume(wait, concurrency=64, on_dead_letter=wait))
        self.push_async_callback(asyncio.wait, [task])
        self.callback(task.cancel)


async def production(request: web.BaseRequest) -> web.StreamResponse:
    """Reads the body. Then `events` events of `size` times the usual, `gap` seconds apart, or one answer."""
    async for _ in request.content.iter_any():
        pass
    gap = float(request.query.get("gap", 0))
    if "events" not in request.query:
        await asyncio.sleep(gap)
        return web.json_response(text=ANSWER)
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    with suppress(ConnectionError):
        for _ in range(int(request.query["events"])):
            await response.write(EVENT * int(request.query.get("size", 1)))
            await asyncio.sleep(gap)
    return response


@dataclass(frozen=True)
class Run:
    per_second: float
    cpu_each: float
    median_latency: float


async def wrk(server: Server, seconds: int, connections: int = 32, *, settle: bool = True) -> Run:
    """Times are in microseconds."""
    script = server.folder / "post.lua"
    script.write_text(f"""
        wrk.method, wrk.body = "POST", [==[{QUESTION}]==]
        wrk.headers["Content-Type"], wrk.headers["Authorization"] = "application/json", "Bearer none"
        function done(run, latency)
            local failed = run.errors.status + run.errors.connect + run.errors.read + run.errors.write
            print(run.requests, run.duration, latency:percentile(50), failed)
        end""")
    before = server.cpu()
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "-s", script, server.url + CHAT]
    output = await asyncio.to_thread(subprocess.check_output, command)
    requests, duration, latency, failed = map(float, output.splitlines()[-1].split())
    if failed:
        raise RuntimeError(
            f"{failed:.0f} requests failed:\n{output.decode()}{(server.folder / 'log').read_text()}"
        )
    if settle:
        await server.settle()
    return Run(requests / duration * 1e6, (server.cpu() - before) / requests * 1e6, latency)
