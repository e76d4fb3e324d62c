"""The tally of routes that are not sampled is bounded, and keeps nothing of a user's."""

from itertools import product

import pytest

from sampler import Heartbeat, Policy, SamplingSettings
from sampler.unsampled import UnsampledRoutes, route_of
from tests.sampler.rig import CHAT, post, proxied, until


@pytest.mark.parametrize(
    ("path", "route"),
    [
        ("/api/v2/support-bot/askQuestion/", "/api/v2/support-bot/askQuestion"),
        ("/threads/5f0c2e9a-77b1/runs/42", "/threads/*/runs/*"),
        ("/alice/chat", "/*/chat"),
        ("/users/ann%40example.com/messages", "/users/*/messages"),
        ("/hooks/sk-live-secret", "/hooks/*"),
        ("/chat;jsessionid=abc", "/*"),
        ("/v1beta/models/tuned-7:countTokens", "/v1beta/models/*:countTokens"),
        ("/chat" * 20, "/chat" * 7 + "/*"),
        ("/\x1b[2J/\u212aB", "/*/*"),
        ("/", "/"),
    ],
)
def test_a_route_has_only_common_words_and_matches_its_path(path, route):
    assert route_of(path.encode()) == route
    assert Policy(SamplingSettings(routes=(route,))).covers("POST", path.encode())


def test_a_scan_takes_bounded_memory_and_leaves_the_busiest_route_first():
    tally = UnsampledRoutes()
    words = ["ask", "chat", "run", "task", "job", "file"]
    for number, segments in enumerate(product(words, repeat=5)):
        tally.count("POST", b"/agent")
        tally.count("POST", "/".join(["", *segments]).encode())
        assert len(tally._paths) <= 128
        assert len(tally._routes) <= 200
        if number % 500 == 0:
            tally.busiest()
    busiest = tally.busiest()
    assert (len(busiest), next(iter(busiest.items()))) == (10, ("POST /agent", 6**5))


async def test_heartbeats_name_the_routes_whatever_the_rate():
    async with proxied(rate=0) as front:
        for target in ("/agents/17/run?key=hush", "/agents/ann/run", CHAT):
            await front.ask(post(target=target))
        for target in (b"/healthz", b"/search?q=ann"):
            await front.ask(b"GET %b HTTP/1.1\r\nHost: front\r\n\r\n" % target)
        await until(lambda: any(beat.seen == 5 for beat in front.sent(Heartbeat)))
        assert front.sent(Heartbeat)[-1].unsampled_routes == {"POST /agents/*/run": 2, "GET /search": 1}
