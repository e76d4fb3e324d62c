"""Takes the reports that `shadow-mcp` sends of production's calls to a stdio MCP server.

A report is one connection with three lines: a header, the call, and the reply, which is empty if none came.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Literal, Protocol

from pydantic import BaseModel, Field

_READ_SECONDS = 10
_CHUNK = 2**16


class ReportHeader(BaseModel):
    format: Literal[1]
    # None for a call that is untied.
    sample: str | None = Field(pattern=r"^[0-9a-f]{32}$")
    at: float = Field(gt=0, lt=2**32)
    latency: float = Field(ge=0, lt=2**32)


class ReportTap(Protocol):
    """The recorder's end of one report. It keeps count of the memory that the report holds."""

    def request_data(self, data: bytes, *, last: bool) -> None: ...

    def response_data(self, data: bytes) -> None: ...

    def close_report(self, header: ReportHeader, *, is_whole: bool) -> None: ...


class ReportListener:
    """A stdio server's `record_listen`. It answers nothing, so a candidate's call that comes here fails."""

    def __init__(self, watch: Callable[[ReportHeader], ReportTap | None]) -> None:
        self._watch = watch

    async def start(self, listener: socket.socket) -> None:
        self._server = await asyncio.start_server(self._receive, sock=listener, backlog=socket.SOMAXCONN)

    async def drain(self, seconds: float) -> None:
        """Stop accepting. A report is sent whole and at once, so none is waited for."""
        self._server.close()

    async def _receive(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError):
            async with asyncio.timeout(_READ_SECONDS):
                header = ReportHeader.model_validate_json(await reader.readline())
                tap = self._watch(header)
                if tap is None:
                    return
                line_ends = 0
                try:
                    while data := await reader.read(_CHUNK):
                        call, line_end, reply = (b"", b"", data) if line_ends else data.partition(b"\n")
                        tap.request_data(call, last=bool(line_end))
                        tap.response_data(reply)
                        line_ends += data.count(b"\n")
                finally:
                    tap.close_report(header, is_whole=line_ends == 2)
