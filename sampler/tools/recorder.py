"""Relays production's tool calls, and records those that are tied to a sample."""

import asyncio
import os
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import orjson
import structlog
from aiohttp import web
from prometheus_client.core import CounterMetricFamily, Metric

from sampler import codec
from sampler.codec import Wire
from sampler.counters import Counters, Totals
from sampler.credentials import Scrubber
from sampler.headers import RawHeaders
from sampler.links import Unlinked
from sampler.messages import Drop, Ending, RecordedCall, Request, Response
from sampler.outbox import Outbox
from sampler.queue import Queue
from sampler.relay import Relay
from sampler.settings import ProductionSettings, ProxySettings, SamplingSettings
from sampler.tools import baggage
from sampler.tools.provisional import ProvisionalTies, is_provisional
from sampler.tools.reports import ReportHeader, ReportListener
from sampler.tools.settings import ToolSettings

log = structlog.get_logger()

# Each open call is charged this many bytes of memory in addition to its bodies.
_OVERHEAD = 2048
_WARN_EVERY = 60
_JSON: RawHeaders = [(b"Content-Type", b"application/json")]


class CallTotals(Totals):
    """The recorders' counters, which count tool calls where the proxy's count samples."""

    def collect(self) -> Iterator[Metric]:
        calls = CounterMetricFamily("shadow_tool_calls", "Production's tool calls.", labels=["stage"])
        for stage in ("seen", "untied", "sampled", "queued"):
            calls.add_metric([stage], self[stage])
        calls.add_metric(["dropped"], sum(self[reason] for reason in Drop))
        yield calls


class Recorder:
    """One worker's recorder of tool calls, with a relay for each tool server and one outbox for them all."""

    def __init__(self, queue: Queue, counters: Counters) -> None:
        self.counters = counters
        self.outbox = Outbox(queue, counters, self._oldest_open, role="recorder")
        # The open calls, oldest first. The dict serves as an ordered set.
        self.open: dict[_Tap, None] = {}
        self.held_bytes = 0
        # The sidecar sets this. Without it, every call that names a sample is recorded.
        self.ties: ProvisionalTies | None = None
        self._tools: dict[str, ToolSettings] = {}
        self._listeners: dict[str, Relay | ReportListener] = {}
        self._next_warning_at = 0.0

    def configure(
        self, tools: Sequence[ToolSettings], limits: ProxySettings, sampling: SamplingSettings
    ) -> None:
        self.limits = limits
        self.scrubber = Scrubber([*sampling.secret_names, "mcp-session-id"])
        self.outbox.max_size = limits.buffer_size
        self.outbox.heartbeat_interval = limits.heartbeat or self.outbox.queue.heartbeat_interval
        self._tools = {tool.name: tool for tool in tools}
        for name, listener in self._listeners.items():
            if isinstance(listener, Relay) and not self._tools[name].stdio:
                listener.reconfigure(ProductionSettings(url=self._tools[name].url), limits)

    async def start(self, listeners: Mapping[str, socket.socket]) -> None:
        """Start the outbox, and serve each socket. `listeners` is keyed by the tool server's name."""
        self.outbox.start()
        for name, listener in listeners.items():
            self._listeners[name] = self._listener_for(self._tools[name])
            await self._listeners[name].start(listener)

    async def stop(self, seconds: float) -> None:
        """Give open calls `seconds` to end, then flush the buffer."""
        await asyncio.gather(*(listener.drain(seconds) for listener in self._listeners.values()))
        for tap in list(self.open):
            tap.drop(Drop.SHUTDOWN)
        await self.outbox.flush(self.limits.flush_timeout)

    def admit(self, server: str, sample: str | None) -> bool:
        """Count a call, and return whether it is to be recorded. A call that names no sample is untied."""
        self.counters.count("seen")
        if sample is None:
            self.counters.count("untied")
            now = time.monotonic()
            if now > self._next_warning_at:
                self._next_warning_at = now + _WARN_EVERY
                log.warning("untied tool call: have production pass on its baggage header", tools=server)
        elif sample != baggage.UNSAMPLED and not (self.ties and self.ties.is_refused(sample)):
            self.counters.count("sampled")
            return True
        return False

    def _listener_for(self, tool: ToolSettings) -> Relay | ReportListener:
        if tool.stdio:
            return ReportListener(partial(self._watch_report, tool))
        target = ProductionSettings(url=tool.url)
        return Relay(target, self.limits, partial(self._watch, tool.name), screen=self._screen)

    def _watch_report(self, tool: ToolSettings, header: ReportHeader) -> "_Tap | None":
        """Record a stdio server's call as the same call over HTTP would be."""
        if not self.admit(tool.name, header.sample):
            return None
        tap = _Tap(self, tool.name, header.sample, "POST", tool.mcp_path.encode(), _JSON, undecided=False)
        tap.response_start(200, _JSON)
        return tap

    async def _screen(self, request: web.BaseRequest) -> bytes:
        """Refuse a call from a candidate that was given the wrong address, before it can change anything.

        Returns the part of the body that was read. Raises HTTPForbidden if the call is tied to a replay.
        """
        ties = baggage.read(request.headers.getall("baggage", ()))
        body = bytearray()
        if request.method == "POST" and "json" in request.headers.get("Content-Type", "").lower():
            async with asyncio.timeout(self.limits.client_timeout):
                while len(body) < self.limits.max_sample_size and not request.content.at_eof():
                    body += await request.content.readany()
        if baggage.REPLAY in ties or baggage.names_a_replay(body):
            raise web.HTTPForbidden(text="This is production's tool address. Candidates use replay_listen.\n")
        return bytes(body)

    def _watch(
        self, server: str, request: web.BaseRequest, target: bytes, headers: RawHeaders
    ) -> "_Tap | None":
        sample = baggage.read(request.headers.getall("baggage", ())).get(baggage.SAMPLE)
        is_mcp = target.partition(b"?")[0] == self._tools[server].mcp_path.encode()
        if is_mcp and request.method != "POST":
            return None
        # Only the body says whether an MCP message calls a tool, and the sample's id may be in there too.
        undecided = is_mcp and sample != baggage.UNSAMPLED
        if undecided or self.admit(server, sample):
            return _Tap(self, server, sample, request.method, target, headers, undecided)
        return None

    def _oldest_open(self) -> float | None:
        """Drop the calls older than `max_sample_age`, and return the capture time of the oldest left."""
        while self.open:
            tap = next(iter(self.open))
            if time.time() - tap.captured_at <= self.limits.max_sample_age:
                return tap.captured_at
            tap.drop(Drop.OPEN_TOO_LONG)
        return None


class _Tap:
    """The `Tap` that records one tool call. Once released it ignores further data, and the call goes on."""

    def __init__(
        self,
        recorder: Recorder,
        server: str,
        sample: str | None,
        method: str,
        target: bytes,
        headers: RawHeaders,
        undecided: bool,
    ) -> None:
        self.captured_at = time.time()
        self._started = time.perf_counter()
        self._recorder, self._server, self._sample, self._undecided = recorder, server, sample, undecided
        self._method, self._target, self._headers = method, target, headers
        self._request, self._response = bytearray(), bytearray()
        self._status = self._size = 0
        self._response_headers: RawHeaders = []
        # A call is recorded even if its response never ends, because MCP clients hang up as soon as they have
        # their result.
        self._ending = Ending.CUT
        recorder.open[self] = None
        self._reserve(_OVERHEAD)

    def request_data(self, data: bytes, *, last: bool) -> None:
        if not self._reserve(len(data)):
            return
        self._request += data
        if last and self._undecided:
            self._undecided = False
            is_call, sample = _inspect_mcp(self._request)
            self._sample = self._sample or sample
            if not (is_call and self._recorder.admit(self._server, self._sample)):
                self._release()

    def response_start(self, status: int, headers: RawHeaders) -> None:
        self._status, self._response_headers = status, headers

    def response_data(self, data: bytes) -> None:
        if self._reserve(len(data)):
            self._response += data

    def response_end(self, ending: Ending) -> None:
        self._ending = ending

    def close(self) -> None:
        if self in self._recorder.open:
            self._record(time.perf_counter() - self._started)

    def close_report(self, header: ReportHeader, *, is_whole: bool) -> None:
        """Record a call that was reported after its end, with the times that the report gives."""
        if self not in self._recorder.open:
            return
        self.captured_at = header.at
        if is_whole:
            self._record(header.latency)
        else:
            self.drop(Drop.REQUEST_INCOMPLETE)

    def _record(self, latency: float) -> None:
        """Queue the call, once it is known to belong to a sample. Until then it holds the watermark back."""
        ties = self._recorder.ties
        if ties and self._sample and is_provisional(self._sample) and not self._undecided:
            ties.wait(self._sample, partial(self._settle, latency))
        else:
            self._queue(latency)

    def _settle(self, latency: float, answer: str | Unlinked) -> None:
        if self not in self._recorder.open:
            return
        if isinstance(answer, str):
            self._queue(latency)
        elif answer is Unlinked.NOT_SAMPLED:
            self._release()
        else:
            self.drop(Drop.CONVERSATION_LOST)

    def _queue(self, latency: float) -> None:
        if not self._undecided:
            scrubber = self._recorder.scrubber
            target = scrubber.masked(self._target.decode(errors="replace"))
            response_headers = scrubber.headers(self._response_headers)
            self._send(
                Request(self._method, target, scrubber.headers(self._headers), bytes(self._request)),
                Response(self._status, response_headers, bytes(self._response), latency, self._ending),
            )
        self._release()

    def drop(self, reason: Drop) -> None:
        """Stop recording the call, and report the loss.

        If the call names its sample, it is queued empty, which makes only that sample's recording incomplete.
        Otherwise the loss can only be counted, which casts doubt on every sample that was open.
        """
        if self._undecided:
            # An MCP message that was never read may be a sample's call, and `admit` has not counted it.
            self._recorder.counters.count("seen")
            self._recorder.counters.count("sampled")
        if self._sample:
            self._send(None, None)
        else:
            self._recorder.counters.count(reason)
        self._release()

    def _send(self, request: Request | None, response: Response | None) -> None:
        assert self._sample
        call = RecordedCall(
            os.urandom(8).hex(), self._sample, self._server, self.captured_at, request, response
        )
        wire = Wire(self._target, self._headers, self._status, self._response_headers)
        self._recorder.outbox.put(codec.pack(call, wire))

    def _reserve(self, size: int) -> bool:
        """Account for `size` more bytes, dropping the call at a limit. Return whether it is still open."""
        recorder = self._recorder
        if self in recorder.open:
            self._size += size
            recorder.held_bytes += size
            if self._size - _OVERHEAD > recorder.limits.max_sample_size:
                self.drop(Drop.TOO_LARGE)
            elif recorder.held_bytes > recorder.limits.capture_size:
                self.drop(Drop.CAPTURE_FULL)
        return self in recorder.open

    def _release(self) -> None:
        self._recorder.held_bytes -= self._size
        del self._recorder.open[self]
        self._request.clear()
        self._response.clear()


def _inspect_mcp(body: bytearray) -> tuple[bool, str | None]:
    """Return whether an MCP message may call a tool, and the sample that its `_meta` names.

    A batch, or a body that is not JSON, is assumed to call one.
    """
    try:
        message = orjson.loads(body)
    except ValueError:
        return True, None
    is_call = not isinstance(message, dict) or message.get("method") == "tools/call"
    return is_call, baggage.read_mcp(message).get(baggage.SAMPLE)
