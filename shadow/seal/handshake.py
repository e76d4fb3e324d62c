"""How an evaluator opens a connection to `shadow seal`, which proves itself on each one.

The request is `OPTIONS *`, which no agent's handler runs. The proof is a digest of a fresh challenge, so
neither an echo nor an old answer gives it. A replay follows on the very connection that gave the proof, so a
server that takes the port later is sent none.
"""

import asyncio
import hashlib
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum, auto

_REQUEST_LINE = b"OPTIONS * HTTP/1.1\r\n"
_HEADER = b"\r\nShadow-Seal-1: "
_END = b"\r\n\r\n"
_LONGEST_HEAD = 4096
_PROOF_SECONDS = 5


class Purpose(StrEnum):
    PROVE = auto()
    # The evaluator becomes the seal's gateway for as long as the connection lasts. It sends a line of
    # `Terms`, and is sent a line break whenever the command has a call to make.
    ATTACH = auto()
    # The connection carries one call of the command's to the gateway.
    TAKE_CALL = auto()
    # The connection leads on to the command.
    REPLAY = auto()


@dataclass(frozen=True, slots=True)
class Terms:
    """What a seal must know of its gateway: the authority to trust, and the ports of the hosts it knows."""

    ca_pem: str
    ports: list[int]


class NoSeal(ConnectionError):
    """Raised when nothing at an address gives the proof."""


class Declined(ConnectionError):
    """Raised when a seal gives its proof, and declines the purpose. The message says why."""


@dataclass(frozen=True, slots=True)
class Greeting:
    purpose: Purpose
    # Names the evaluator, so that no other replays to the seal or takes its calls.
    gateway: str
    challenge: str

    def reply(self, objection: str = "") -> bytes:
        words = f"{_proof(self.challenge)} {' '.join(objection.split())}"
        return b"HTTP/1.1 200 OK" + _HEADER + words.encode()[: _LONGEST_HEAD // 2] + _END


async def read_greeting(reader: asyncio.StreamReader) -> Greeting | bytes:
    """Returns an evaluator's greeting, or else the bytes that another client began with."""
    head = await reader.readline()
    if head != _REQUEST_LINE:
        return head
    head += await reader.readuntil(_END)
    with suppress(ValueError):
        purpose, gateway, challenge = _header_of(head).split()
        return Greeting(Purpose(purpose), gateway, challenge)
    return head


async def dial(host: str, port: int, purpose: Purpose, gateway: str) -> socket.socket:
    """Returns a connection that a seal has proved itself on. Raises NoSeal or Declined."""
    loop, challenge = asyncio.get_running_loop(), secrets.token_hex(16)
    greeting = (
        _REQUEST_LINE + b"Host: localhost" + _HEADER + f"{purpose} {gateway} {challenge}".encode() + _END
    )
    connection = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    connection.setblocking(False)
    try:
        head = b""
        with suppress(OSError):
            async with asyncio.timeout(_PROOF_SECONDS):
                await loop.sock_connect(connection, (host, port))
                await loop.sock_sendall(connection, greeting)
                head = await _read_head(connection)
        proof, _, objection = _header_of(head).partition(" ")
        if proof != _proof(challenge):
            raise NoSeal
        if objection:
            raise Declined(objection)
    except BaseException:
        connection.close()
        raise
    return connection


async def _read_head(connection: socket.socket) -> bytes:
    """Reads a byte at a time, since what follows the head is for someone else."""
    loop, head = asyncio.get_running_loop(), b""
    while not head.endswith(_END) and len(head) < _LONGEST_HEAD:
        try:
            byte = connection.recv(1)
        except BlockingIOError:
            byte = await loop.sock_recv(connection, 1)
        if not byte:
            break
        head += byte
    return head


def _header_of(head: bytes) -> str:
    return head.partition(_HEADER)[2].partition(b"\r\n")[0].decode(errors="replace")


def _proof(challenge: str) -> str:
    return hashlib.sha256(f"sealed {challenge}".encode()).hexdigest()
