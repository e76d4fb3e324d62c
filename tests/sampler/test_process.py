"""`shadow proxy` and `shadow dead-letters`, as real processes."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import aiohttp
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from sampler.queue import open_queue, open_tool_queue
from sampler.queue.settings import QueueSettings
from tests.absent import ROOT
from tests.sampler import protocols
from tests.sampler.consumers import consuming, emptied
from tests.sampler.rig import CHAT, STREAM, answering, chunked, post, read_message, sample, server, until
from tests.waiting import free_port

SHADOW = [sys.executable, "-m", "shadow"]


def shadow(folder, config, *arguments):
    (folder / "shadow.toml").write_text(f"data_dir = '{folder}'\n{config}")
    command = [*SHADOW, *arguments, "--config", folder / "shadow.toml"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=100)


@asynccontextmanager
async def running(folder, talk, workers=1, more=""):
    port, admin = free_port(), free_port()
    config, log = folder / "shadow.toml", folder / "log"
    async with server(talk) as url, aiohttp.ClientSession() as client:

        async def get(path):
            with suppress(aiohttp.ClientConnectionError):
                async with client.get(f"http://127.0.0.1:{admin}{path}") as response:
                    return await response.text()

        async def count(stage):
            families = text_string_to_metric_families(await get("/metrics"))
            return sum(
                row.value for family in families for row in family.samples if row.labels == {"stage": stage}
            )

        async def ask():
            async with aiohttp.request("POST", f"http://127.0.0.1:{port}{CHAT}", data=b"{}") as response:
                return await response.text()

        config.write_text(
            f"data_dir = '{folder}'\nproduction.url = '{url}'\nsampling.rate = 1.0\n"
            f"proxy.workers = {workers}\n"
            f"proxy.listen = '127.0.0.1:{port}'\nproxy.admin_listen = '127.0.0.1:{admin}'\n{more}"
        )
        with log.open("w") as stderr:
            process = subprocess.Popen([*SHADOW, "proxy", "--config", config], cwd=ROOT, stderr=stderr)
        try:
            await until(lambda: get("/readyz"), 60)
            yield SimpleNamespace(
                process=process, port=port, config=config, log=log, get=get, count=count, ask=ask
            )
            process.terminate()
            assert await asyncio.to_thread(process.wait, 20) in (0, -signal.SIGKILL)
        finally:
            process.kill()
            process.wait()
    assert "Traceback" not in log.read_text()


async def test_sigterm_lets_a_stream_end_and_queues_it_before_a_final_heartbeat(tmp_path):
    release = asyncio.Event()

    async def talk(reader, writer):
        await read_message(reader)
        writer.write(STREAM)
        await release.wait()
        writer.write(chunked(b"the end"))

    async with running(tmp_path, talk) as proxy:
        idle, _idle_writer = await asyncio.open_connection("127.0.0.1", proxy.port)
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
        writer.write(post())
        await reader.readexactly(len(STREAM))
        proxy.process.terminate()
        assert await idle.read() == b""
        assert (await proxy.get("/readyz"), await proxy.get("/healthz")) == ("draining\n", "ok\n")
        release.set()
        assert await reader.read() == chunked(b"the end")
    async with open_queue(QueueSettings(), tmp_path) as queue, consuming(queue) as consumer:
        await until(lambda: consumer.beats and consumer.beats[-1].message.final)
    assert [each.response.body for each in consumer.finished] == [b"the end"]


@pytest.mark.parametrize("workers", [1, 2])
async def test_sighup_changes_the_rate_on_an_open_connection_and_a_bad_config_changes_nothing(
    tmp_path, workers
):
    async with running(tmp_path, answering(), workers) as proxy:
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
        good = proxy.config.read_text()
        for rate, logged, sampled in [("7", "not reloaded", 1), ("0", "config reloaded", 1)]:
            proxy.config.write_text(good.replace("rate = 1.0", f"rate = {rate}"))
            proxy.process.send_signal(signal.SIGHUP)
            await until(lambda: proxy.log.read_text().count(logged) == 2 * workers - 1)  # noqa: B023
            await asyncio.sleep(0.2)
            writer.write(post())
            assert (await read_message(reader))[1] == b"ok"
            assert await proxy.count("sampled") == sampled
        assert await proxy.count("seen") == 2


async def test_workers_add_up_are_replaced_and_do_not_outlive_their_supervisor(tmp_path):
    async with running(tmp_path, answering(), workers=2) as proxy:
        supervisor = psutil.Process(proxy.process.pid)
        await until(lambda: len(supervisor.children()) == 2)
        for paused in supervisor.children():
            paused.suspend()
            assert [await proxy.ask() for _ in range(5)] == ["ok"] * 5
            paused.resume()
        async with open_queue(QueueSettings(), tmp_path) as queue, consuming(queue) as consumer:
            await until(
                lambda: (
                    len({each.message.boot_id for each in consumer.beats if each.message.queued == 5}) == 2
                )
            )
            paused.kill()
            await until(lambda: len({each.message.boot_id for each in consumer.beats}) == 3)
        assert consumer.beats[-1].message.seen in (0, 5)
        assert await proxy.count("queued") == 10
        workers = supervisor.children()
        proxy.process.kill()
        await until(
            lambda: all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in workers)
        )


async def test_a_chain_of_response_ids_is_followed_from_one_worker_to_another(tmp_path):
    async with running(tmp_path, protocols.production, workers=2) as proxy:
        supervisor = psutil.Process(proxy.process.pid)
        await until(lambda: len(supervisor.children()) == 2)
        last = None
        for turn, paused in enumerate(supervisor.children() * 2):
            target, body = protocols.turn_of("chain", 0, turn, last)
            paused.suspend()
            try:
                async with aiohttp.request(
                    "POST", f"http://127.0.0.1:{proxy.port}{target}", json=body
                ) as reply:
                    last = reply.headers["X-Issued"]
            finally:
                paused.resume()

        async def are_all_queued():
            return await proxy.count("queued") == 4

        await until(are_all_queued)


async def test_the_proxy_serves_and_stops_while_the_broker_never_answers(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        more = f"proxy.flush_timeout = 0.5\nqueue.kafka = '127.0.0.1:{mute.getsockname()[1]}'"
        async with running(tmp_path, answering(), more=more) as proxy:
            assert await proxy.ask() == "ok"
            maps = " ".join(each.path for each in psutil.Process(proxy.process.pid).memory_maps())
            assert not [heavy for heavy in ("numpy", "scipy", "chdb", "tiktoken") if heavy in maps]
    assert "samples lost at shutdown" in proxy.log.read_text()


def test_a_taken_port_is_one_line_that_names_it(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        result = shadow(
            tmp_path, f"production.url = 'http://127.0.0.1:9'\nproxy.listen = '{listen}'", "proxy"
        )
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert f"proxy.listen: cannot listen on {listen}" in line


async def test_dead_letters_of_samples_and_of_tool_calls_are_listed_and_resent(tmp_path):
    tools = "[[tools]]\nname='shop'\nstdio=true\nrecord_listen='127.0.0.1:1'\nreplay_listen='127.0.0.1:2'"

    def dead_letters(*arguments):
        return shadow(tmp_path, tools, "dead-letters", *arguments)

    async def poison(queue):
        await queue.send([sample(b"poison")])
        async with consuming(queue) as consumer:
            await emptied(queue)
        return consumer.letters[0]

    settings = QueueSettings()
    async with open_queue(settings, tmp_path) as samples, open_tool_queue(settings, tmp_path) as calls:
        letter, calls_letter = await poison(samples), await poison(calls)
        listed = [line.split()[:2] for line in dead_letters("list").stdout.splitlines()]
        assert [letter.id, "samples"] in listed
        assert [calls_letter.id, "tools"] in listed
        assert "typo: no such dead letter" in dead_letters("resend", "typo").stderr
        (resent,) = json.loads(dead_letters("resend", calls_letter.id, "--json").stdout)["resent"]
        assert (resent["queue"], resent["sample_id"]) == ("tools", calls_letter.sample_id)
        assert (await samples.backlog(), await calls.backlog()) == (0, 1)
        assert dead_letters("resend").stdout == "Dead letters resent: 1.\n"
        assert (await samples.backlog(), await samples.dead_letters()) == (1, [])
