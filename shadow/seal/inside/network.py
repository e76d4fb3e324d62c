"""The network of a seal: every name resolves, every IPv4 address is local, and nothing leads out."""

import asyncio
import fcntl
import os
import socket
import struct
from ipaddress import IPv4Address, IPv4Network, ip_address
from pathlib import Path
from typing import Any, NamedTuple, cast

from shadow.seal.inside.kernel import Filter

RESOLVER = "127.0.0.53"

# This range is set aside for tests of networks, so no real host has an address in it.
_NAMED = IPv4Network("198.18.0.0/15")
_SET_FLAGS, _UP, _LOOPBACK_INDEX = 0x8914, 1, 1
_NEW_ADDRESS, _NEW_ROUTE, _CREATE_AND_ACKNOWLEDGE = 20, 24, 0x405
_ATTACH_FILTER, _RESET_AND_ACKNOWLEDGE = 26, 0x14
_DNS_HEADER, _TYPE_A = 12, b"\0\1"
_LISTEN_STATE = "0A"


def bring_up() -> None:
    """Raises the loopback interface, and has it answer for every IPv4 address."""
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    local_table, at_boot, host_scope, local_route, interface_key, address_key = 255, 3, 254, 2, 4, 2
    route = struct.pack("8BI", socket.AF_INET, 0, 0, 0, local_table, at_boot, host_scope, local_route, 0)
    _configure(_NEW_ROUTE, route + struct.pack("HHI", 8, interface_key, _LOOPBACK_INDEX))
    # With no address but 127.0.0.1, getaddrinfo takes the machine to have no IPv4.
    address = struct.pack("4BI", socket.AF_INET, 32, 0, 0, _LOOPBACK_INDEX)
    _configure(_NEW_ADDRESS, address + struct.pack("HH4s", 8, address_key, _NAMED[0].packed))


def _configure(kind: int, body: bytes) -> None:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as link:
        link.send(struct.pack("IHHII", 16 + len(body), kind, _CREATE_AND_ACKNOWLEDGE, 0, 0) + body)
        (status,) = struct.unpack_from("i", link.recv(4096), 16)
    if status:
        raise OSError(-status, os.strerror(-status), "netlink")


class Resolver(asyncio.DatagramProtocol):
    """A DNS server that gives each name an address of its own, so that an address tells which was meant."""

    def __init__(self) -> None:
        self._addresses: dict[str, IPv4Address] = {}
        self._names: dict[str, str] = {}

    def name_of(self, address: str) -> str:
        """Returns the name that was given this address, or else the address."""
        return self._names.get(address, address)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, query: bytes, sender: Any) -> None:
        labels, position = [], _DNS_HEADER
        while position < len(query) and (length := query[position]):
            labels.append(query[position + 1 : position + 1 + length].decode("ascii", "replace"))
            position += 1 + length
        question = query[_DNS_HEADER : position + 5]
        address = self._address_for(".".join(labels).lower()) if question[-4:-2] == _TYPE_A else None
        # Any other kind of record gets an empty answer, so that a client settles for IPv4.
        reply = query[:2] + struct.pack("!5H", 0x8180, 1, bool(address), 0, 0) + question
        if address:
            reply += struct.pack("!3HIH4s", 0xC000 | _DNS_HEADER, 1, 1, 3600, 4, address.packed)
        self._transport.sendto(reply, sender)

    def _address_for(self, name: str) -> IPv4Address | None:
        has_room = len(self._addresses) + 1 < _NAMED.num_addresses
        if name not in self._addresses and has_room and name.isascii() and name.isprintable():
            address = self._addresses[name] = _NAMED[len(self._addresses) + 1]
            self._names[str(address)] = name
        return self._addresses.get(name)


def watch_refusals() -> socket.socket:
    """Returns a socket that receives the packets with which the kernel refuses a connection."""
    header_length, load_byte, load_word, if_equal, answer = 0xB1, 0x50, 0x40, 0x15, 0x06
    flags, sequence_number = 13, 4
    only_refusals = Filter(
        [
            (header_length, 0, 0, 0),
            (load_byte, 0, 0, flags),
            (if_equal, 0, 3, _RESET_AND_ACKNOWLEDGE),
            (load_word, 0, 0, sequence_number),
            (if_equal, 0, 1, 0),
            (answer, 0, 0, 128),
            (answer, 0, 0, 0),
        ]
    )
    packets = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)
    packets.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, only_refusals.reference)
    return packets


def refused_by(packet: bytes) -> tuple[str, int]:
    """Returns the address and port that a packet from `watch_refusals` came from."""
    header_size = 4 * (packet[0] & 0xF)
    return socket.inet_ntoa(packet[12:16]), int.from_bytes(packet[header_size : header_size + 2])


class Listener(NamedTuple):
    port: int
    # An address at which it can be reached.
    host: str
    inode: int


def listeners() -> list[Listener]:
    """Lists the listening TCP sockets of this network namespace."""
    found = []
    for table in Path("/proc/net").glob("tcp*"):
        for row in table.read_text().splitlines()[1:]:
            columns = row.split()
            if columns[3] == _LISTEN_STATE:
                words, _, port = columns[1].partition(":")
                found.append(Listener(int(port, 16), _reachable(words), int(columns[9])))
    return sorted(found)


def _reachable(words: str) -> str:
    packed = b"".join(struct.pack("I", int(words[at : at + 8], 16)) for at in range(0, len(words), 8))
    address = ip_address(packed)
    if address.is_unspecified:
        return "127.0.0.1" if address.version == 4 else "::1"
    return str(address)
