"""Relays production's lines unchanged, and reports its tool calls to Shadow's recorder."""

import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from queue import SimpleQueue

from shadow_asgi import ties
from shadow_asgi.stdio.candidate import CandidateSide
from shadow_asgi.stdio.messages import TOOLS_CALL, Message, RequestId
from shadow_asgi.stdio.pipes import Address, Pipes, encode

REPORT_FORMAT = 1
_SEND_SECONDS = 2
# An exit waits for a report until it is this old. Only an address that swallows packets takes so long.
_GRACE_SECONDS = 0.25
_MAX_WAITING_BYTES, _MAX_WAITING_REPORTS = 32 * 2**20, 10_000


@dataclass(frozen=True, slots=True)
class _OpenCall:
    line: bytes
    # None for a call that is untied.
    sample: str | None
    began: float = field(default_factory=time.time)


class ProductionSide:
    """A call that names a replay goes to `candidate`, since a candidate may have production's variables."""

    def __init__(self, pipes: Pipes, recorder: Address, candidate: CandidateSide) -> None:
        self._pipes, self._candidate = pipes, candidate
        self._reporter = _Reporter(recorder)
        self._open: dict[RequestId | None, _OpenCall] = {}

    def from_client(self, line: bytes) -> None:
        message = Message.read(line)
        members = message.ties
        if ties.REPLAY in members:
            self._candidate.from_client(line)
            return
        sample = members.get(ties.SAMPLE)
        if message.method == TOOLS_CALL and message.id is not None and sample != ties.UNSAMPLED:
            self._open[message.id] = _OpenCall(line, sample)
        elif cancelled := self._open.pop(message.cancelled_id, None):
            self._reporter.report(cancelled, reply=b"")
        self._pipes.to_server(line)

    def from_server(self, line: bytes) -> None:
        if self._open and (call := self._open.pop(Message.read(line).answered_id, None)):
            self._reporter.report(call, line)
        self._candidate.from_server(line)

    def finish(self) -> None:
        for call in list(self._open.values()):
            self._reporter.report(call, reply=b"")
        self._reporter.flush()


class _Reporter:
    """Sends reports from a thread, each on a connection of its own, and waits for no answer.

    A report is three lines: a header, the call and the reply. A header alone says that the call was lost.
    """

    def __init__(self, recorder: Address) -> None:
        self._recorder = recorder
        self._waiting: SimpleQueue[bytes] = SimpleQueue()
        self._waiting_bytes = 0
        self._last_report_at = 0.0
        self._changed = threading.Condition()
        threading.Thread(target=self._send_reports, daemon=True).start()

    def report(self, call: _OpenCall, reply: bytes) -> None:
        latency = max(time.time() - call.began, 0)
        report = encode(
            {"format": REPORT_FORMAT, "sample": call.sample, "at": call.began, "latency": latency}
        )
        with self._changed:
            if self._waiting.qsize() >= _MAX_WAITING_REPORTS:
                return
            if call.sample and self._waiting_bytes + len(call.line) + len(reply) < _MAX_WAITING_BYTES:
                report += call.line.rstrip() + b"\n" + reply.rstrip() + b"\n"
            self._waiting_bytes += len(report)
            self._last_report_at = time.monotonic()
            self._waiting.put(report)

    def flush(self) -> None:
        with self._changed:
            seconds_left = self._last_report_at + _GRACE_SECONDS - time.monotonic()
            self._changed.wait_for(lambda: not self._waiting_bytes, seconds_left)

    def _send_reports(self) -> None:
        while True:
            report = self._waiting.get()
            with (
                suppress(OSError, UnicodeError),
                socket.create_connection(self._recorder, _SEND_SECONDS) as link,
            ):
                link.sendall(report)
            with self._changed:
                self._waiting_bytes -= len(report)
                self._changed.notify()
