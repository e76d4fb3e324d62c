"""With a recorder of tool calls, exactly the requests that become samples are tied, whatever their key."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from itertools import product

from sampler import Ceiling, Sample, Sidecar, sidecar
from sampler.settings import DEFAULT_ROUTES
from sampler.tools import CallTotals, Recorder
from tests.sampler.protocols import PROTOCOLS, ROUTES, converse, reply_to, turn_of, whole_conversations
from tests.sampler.rig import Front, ListQueue, load_salt, post, read_message, server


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
        front = Front(url, {}, {}, {"routes": DEFAULT_ROUTES + ROUTES} | sampling)
        recorder = Recorder(ListQueue(), CallTotals().counters())
        recorder.configure([], front.settings.proxy, front.settings.sampling)
        await recorder.start({})
        settings = vars(front.settings).values()
        front.sidecar = Sidecar(
            *settings, front.queue, front.counters, Ceiling(), recorder, load_salt=load_salt
        )
        await front.sidecar.start(front.listener)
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


async def test_a_turn_whose_session_is_known_too_late_is_counted_and_never_queued_untied(monkeypatch):
    monkeypatch.setattr(sidecar, "_BODY_SECONDS", 0.2)
    async with recording() as (front, tied):
        await converse([front], "a2a by task", 0, turns=2)
        target, body = turn_of("adk", 0, 0, None)
        request = post(json.dumps(body).encode(), target)
        for pause in (0.01, 0.5):
            reader, writer = await front.open(request[:-5])
            await asyncio.sleep(pause)
            writer.write(request[-5:])
            assert (await read_message(reader))[0].startswith(b"HTTP/1.1 200")
            writer.close()
    assert tied == [sample.id for sample in front.sent(Sample)]
    assert (len(tied), front.counters.dropped()) == (2, {"conversation_lost": 2})
