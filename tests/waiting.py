"""Free ports, and waiting for other processes."""

import itertools
import os
import random
import socket
import time
from contextlib import suppress

import requests

# A port stays unbound until its process has started. So each worker of a run has ports of its own, below
# those that the kernel gives to connections.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_OWN_PORTS = range(12_000 + _WORKER, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
_ports = itertools.cycle(random.SystemRandom().sample(_OWN_PORTS, len(_OWN_PORTS)))


def free_port():
    while True:
        port = next(_ports)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def answers(url):
    try:
        return requests.get(url, timeout=5).ok
    except requests.RequestException:
        return False


def eventually(probe, seconds=120):
    """The first true value of `probe`, which may also fail an assertion until then."""
    deadline = time.monotonic() + seconds
    while True:
        began = time.monotonic()
        try:
            value = probe()
            assert value, f"still {value!r} after {seconds} s"
            return value
        except (AssertionError, requests.ConnectionError):
            if time.monotonic() > deadline:
                raise
        # A slow probe takes its CPU from the work that it waits for.
        time.sleep(min(max(0.2, 3 * (time.monotonic() - began)), 2))
