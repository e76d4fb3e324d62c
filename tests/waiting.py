"""Free ports, and waiting for other processes."""

import socket
import time

import requests

_taken = set()


def free_port():
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if port not in _taken:
            _taken.add(port)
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
        try:
            value = probe()
            assert value, f"still {value!r} after {seconds} s"
            return value
        except (AssertionError, requests.ConnectionError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.2)
