"""The proxy's ties and the recorder, around a production that passes its baggage on to a tool."""

import asyncio
import json
import socket
from contextlib import AsyncExitStack

import aiohttp
import pytest
from aiohttp import web

from sampler import codec
from sampler.counters import Totals
from sampler.messages import Heartbeat, RecordedCall, Sample
from sampler.sampling import Ceiling
from sampler.settings import ProductionSettings, ProxySettings, SamplingSettings
from sampler.sidecar import Sidecar
from sampler.tools.recorder import CallTotals, Recorder
from sampler.tools.settings import ToolSettings
from shadow.core.listening import listening
from tests.sampler.rig import ListQueue, load_salt, until

ID = "cd" * 16
TIED = {"baggage": f"shadow.sample={ID}"}
SECRET = "hunter2-0123456789"


class Rig:
    def __init__(self, stack):
        self.stack, self.samples, self.calls, self.totals = stack, ListQueue(), ListQueue(), CallTotals()
        self.baggage, self.tool_calls, self.release = [], [], asyncio.Event()
        self.release.set()

    async def _production(self, request):
        self.baggage.append(", ".join(request.headers.getall("baggage")))
        await self.release.wait()
        return web.Response(text=await self.call("/refunds", {"baggage": self.baggage[-1]}))

    async def _tool(self, request):
        self.tool_calls.append(await request.read())
        return web.Response(text="done", headers={"Set-Cookie": f"id={SECRET}"})

    async def start(self, rate=1, **limits):
        async def serve(handler):
            app = web.Application()
            app.router.add_route("*", "/{path:.*}", handler)
            return await self.stack.enter_async_context(listening(app, "127.0.0.1:0", "test"))

        front, back = (socket.create_server(("127.0.0.1", 0)) for _ in range(2))
        self.proxy, self.record = (f"127.0.0.1:{each.getsockname()[1]}" for each in (front, back))
        tools = ToolSettings(
            name="shop", url=await serve(self._tool), record_listen=self.record, replay_listen="x:1"
        )
        production = ProductionSettings(url=await serve(self._production))
        proxy, sampling = ProxySettings(flush_timeout=0.3, **limits), SamplingSettings(rate=rate)
        recorder = Recorder(self.calls, self.totals.counters())
        recorder.configure([tools], proxy, sampling)
        await recorder.start({"shop": back})
        self.sidecar = Sidecar(
            production,
            proxy,
            sampling,
            self.samples,
            Totals().counters(),
            Ceiling(),
            recorder,
            load_salt=load_salt,
        )
        await self.sidecar.start(front)
        self.session = await self.stack.enter_async_context(aiohttp.ClientSession())

    async def call(self, target, headers=None, body="{}", address=None):
        async with self.session.post(
            f"http://{address or self.record}{target}", headers=headers, data=body
        ) as reply:
            return await reply.text()

    async def ask(self, headers=None):
        return await self.call("/v1/chat/completions", headers, address=self.proxy)

    async def recorded(self):
        await self.sidecar.stop()
        return [message for message in self.calls.messages if isinstance(message, RecordedCall)]


@pytest.fixture
async def rig():
    async with AsyncExitStack() as stack:
        yield Rig(stack)


async def test_a_sample_s_calls_are_recorded_even_while_the_proxy_drains(rig):
    await rig.start()
    rig.release.clear()
    asking = asyncio.create_task(rig.ask())
    await until(lambda: rig.baggage)
    asyncio.get_running_loop().call_later(0.3, rig.release.set)
    (call,) = await rig.recorded()
    (sample,) = (message for message in rig.samples.messages if isinstance(message, Sample))
    assert (await asking, call.response.body, call.sample) == ("done", b"done", sample.id)
    assert (rig.calls.messages[-1].boot_id, rig.calls.messages[-1].final) == (sample.recorder, True)
    assert codec.decode(codec.encode(call)) == call


async def test_unsampled_calls_are_only_relayed_and_untied_ones_are_counted(rig):
    await rig.start(rate=0)
    assert (await rig.ask(), await rig.call("/refunds")) == ("done", "done")
    await rig.call("/mcp", body='{"method": "tools/list"}')
    assert await rig.recorded() == []
    assert (rig.calls.messages[-1].seen, rig.calls.messages[-1].untied) == (2, 1)


@pytest.mark.parametrize("more", [[], [("Upgrade", "websocket")]])
async def test_a_client_cannot_forge_a_tie(rig, more):
    await rig.start(rate=0)
    forged = [
        f"user=7;p, shadow.sample={ID}",
        f" Shadow.Replay = {ID},shadow%2Esample={ID}",
        "+shadow.replay=1",
    ]
    assert await rig.ask([*(("Baggage", each) for each in forged), *more]) == "done"
    assert rig.baggage == ["shadow.sample=0,user=7;p"]
    assert await rig.recorded() == []


async def test_a_candidate_at_production_s_address_is_turned_away(rig):
    await rig.start()
    tie = f"shadow.replay={ID}"
    assert "replay_listen" in await rig.call("/refunds", {"baggage": tie})
    assert (rig.tool_calls, await rig.recorded()) == ([], [])


async def test_an_mcp_call_is_tied_by_its_meta_and_never_by_its_arguments(rig):
    await rig.start()
    for params in ({"_meta": TIED}, {"arguments": TIED}):
        await rig.call("/mcp", body=json.dumps({"method": "tools/call", "params": params}))
    await rig.call("/mcp", TIED, '{"method": "initialize"}')
    assert [call.sample for call in await rig.recorded()] == [ID]
    assert rig.totals["untied"] == 1


async def test_credentials_stay_out_of_a_recording(rig):
    await rig.start()
    await rig.call(
        f"/refunds?order=7&api_key={SECRET}", TIED | {"Authorization": SECRET, "Mcp-Session-Id": SECRET}
    )
    (call,) = await rig.recorded()
    assert "order=7" in call.request.target
    assert SECRET not in repr(call)


async def test_a_call_too_large_to_keep_is_served_and_names_its_sample(rig):
    await rig.start(max_sample_size=1000)
    assert await rig.call("/refunds", TIED, "x" * 2000) == "done"
    assert [(call.sample, call.request) for call in await rig.recorded()] == [(ID, None)]


@pytest.mark.parametrize(("headers", "queued"), [(TIED, 1), (None, 0)], ids=["tied by header", "no header"])
async def test_an_mcp_message_dropped_before_it_is_read_is_accounted_for(rig, headers, queued):
    await rig.start(max_sample_size=1000)
    message = json.dumps({"method": "tools/call", "params": {"arguments": {"note": "x" * 2000}}})
    assert await rig.call("/mcp", headers, message) == "done"
    assert len(await rig.recorded()) == queued
    counts = [rig.totals[name] for name in ("seen", "sampled", "queued", "too_large", "untied")]
    assert counts == [1, 1, queued, 1 - queued, 0]


async def test_production_is_served_while_the_queue_is_frozen_and_the_loss_is_told(rig):
    await rig.start(buffer_size=5000)
    rig.calls.state = "frozen"
    assert [await rig.call("/refunds", TIED) for _ in range(20)] == ["done"] * 20
    rig.calls.state = "up"
    kept, last = await rig.recorded(), rig.calls.messages[-1]
    assert isinstance(last, Heartbeat)
    assert 0 < last.dropped["buffer_full"] == 20 - len(kept)


@pytest.mark.parametrize("batch", [False, True])
async def test_a_candidate_that_ties_its_call_by_meta_never_reaches_the_real_server(rig, batch):
    def call(tie, note=""):
        params = {"name": "refund", "arguments": {"note": note + "x" * 300_000}, "_meta": {"baggage": tie}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return json.dumps([message] if batch else message)

    await rig.start()
    as_json = {"Content-Type": "application/json"}
    assert "replay_listen" in await rig.call("/mcp", as_json, call(f"shadow.replay={ID}"))
    assert rig.tool_calls == []
    quoted = call(f"shadow.sample={ID}", note=json.dumps({"baggage": f"shadow.replay={ID}"}))
    assert await rig.call("/mcp", as_json, quoted) == "done"
    assert rig.tool_calls == [quoted.encode()]
