"""With a recorder of tool calls, exactly the requests that become samples are tied, whatever their key."""

import asyncio
import json
import re
import socket
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import product

import aiohttp
import pytest

from sampler import Ceiling, RecordedCall, Sample, Sidecar
from sampler.queue.embedded_links import EmbeddedLinkFeed
from sampler.settings import DEFAULT_ROUTES
from sampler.tools import CallTotals, Recorder, ToolSettings
from tests.sampler.protocols import PROTOCOLS, ROUTES, converse, reply_to, turn_of, whole_conversations
from tests.sampler.rig import OK, Front, ListQueue, answering, load_salt, post, read_message, server


async def start(url, sampling, calls, listeners, tools, feed=None):
    front = Front(url, {}, {}, {"routes": DEFAULT_ROUTES + ROUTES} | sampling)
    recorder = Recorder(calls, CallTotals().counters())
    recorder.configure(tools, front.settings.proxy, front.settings.sampling)
    await recorder.start(listeners)
    settings = vars(front.settings).values()
    front.sidecar = Sidecar(
        *settings, front.queue, front.counters, Ceiling(), recorder, load_salt=load_salt, link_feed=feed
    )
    await front.sidecar.start(front.listener)
    return front


@asynccontextmanager
async def recording(**sampling):
    """A proxy with a recorder, and the ids that production saw in its baggage."""
    tied = []

    async def production(reader, writer):
        while True:
            head, body = await read_message(reader)
            tied.extend(re.findall(r"shadow.sample=(\w{32})", head.decode()))
            headers, reply = reply_to(head.split()[1].decode(), json.loads(body))
            lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            writer.write(f"HTTP/1.1 200 OK\r\n{lines}Content-Length: {len(reply)}\r\n\r\n".encode() + reply)

    async with server(production) as url:
        front = await start(url, sampling, ListQueue(), {}, [])
        yield front, tied
        await front.sidecar.stop()


async def test_whole_conversations_are_tied_and_no_unsampled_request_is():
    protocols = PROTOCOLS.keys() - {"a2a by task"}
    async with recording(rate=0.5) as (front, tied):
        for protocol, conversation in product(protocols, range(32)):
            await converse([front], protocol, conversation)
    taken = whole_conversations(front.sent(Sample))
    assert taken.keys() == protocols
    assert all(len(conversations) < 32 for conversations in taken.values())
    assert sorted(tied) == sorted(sample.id for sample in front.sent(Sample))
    assert not front.counters.dropped()


async def test_a_turn_whose_session_is_known_too_late_is_counted_and_never_queued_untied():
    async with recording() as (front, tied):
        await converse([front], "a2a by task", 0, turns=2)
    assert tied == [sample.id for sample in front.sent(Sample)]
    assert (len(tied), front.counters.dropped()) == (1, {"conversation_lost": 1})


@pytest.mark.parametrize("through_replica", [False, True])
async def test_a_late_body_is_not_waited_for_and_only_samples_calls_are_recorded(tmp_path, through_replica):
    has_head, tool_ports = asyncio.Queue(), []

    async def production(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        has_head.put_nowait(None)
        await reader.readexactly(int(re.search(rb"Length: (\d+)", head)[1]))
        tie = {"baggage": re.search(r"baggage: (\S+)", head.decode())[1]}
        async with aiohttp.request("GET", f"http://127.0.0.1:{tool_ports[through_replica]}/a", headers=tie):
            writer.write(OK.replace(b"OK\r\n", b"OK\r\nConnection: close\r\n"))

    async with AsyncExitStack() as stack:
        url = await stack.enter_async_context(server(production))
        tool_url = await stack.enter_async_context(server(answering()))
        fronts, calls = [], ListQueue()
        for _ in range(2):
            feed = await stack.enter_async_context(EmbeddedLinkFeed(tmp_path / "links", 60))
            listener = socket.create_server(("127.0.0.1", 0))
            tool_ports.append(listener.getsockname()[1])
            tool = ToolSettings(name="shop", url=tool_url, record_listen=f"127.0.0.1:{tool_ports[-1]}")
            fronts.append(await start(url, {"rate": 0.5}, calls, {tool.name: listener}, [tool], feed))
            stack.push_async_callback(fronts[-1].sidecar.stop)
        for conversation in range(12):
            target, body = turn_of("adk", conversation, 0, None)
            request = post(json.dumps(body).encode(), target, b"Connection: close\r\n")
            reader, writer = await fronts[0].open(request[:-5])
            await asyncio.wait_for(has_head.get(), 30)
            writer.write(request[-5:])
            assert (await read_message(reader))[0].startswith(b"HTTP/1.1 200")
            writer.close()
    samples = [sample.id for sample in fronts[0].sent(Sample)]
    recorded = [call for call in calls.messages if isinstance(call, RecordedCall)]
    assert 0 < len(samples) < 12
    assert sorted(call.sample for call in recorded) == sorted(samples)
    assert all(call.response.body == b"ok" for call in recorded)
