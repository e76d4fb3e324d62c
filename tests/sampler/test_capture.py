import asyncio
import json
import random
import re
import time

import pytest

from sampler import codec
from sampler.credentials import Scrubber
from sampler.messages import Ending, Heartbeat, Sample
from sampler.outbox import Outbox
from sampler.sampling import Ceiling, Policy, digest
from sampler.settings import SamplingSettings
from tests.sampler.rig import CHAT, OK, SALT, STREAM, answering, chunked, post, proxied, read_message, until


def held_open(release):
    async def talk(reader, writer):
        while True:
            if (await read_message(reader))[1] == b"slow":
                await release.wait()
            writer.write(OK)

    return talk


async def test_no_credential_enters_a_message_and_production_gets_them_all():
    secrets = (
        b"Authorization: SECRET\r\nx-api-key: SECRET\r\nCookie: SECRET\r\n"
        b"Ocp-Apim-Subscription-Key: SECRET\r\n"
        b"X-Amz-Security-Token: SECRET\r\nX-Tenant-Pin: SECRET\r\nX-Odd: Bearer SECRET\r\n"
        b"Referer: https://me:SECRET@app.example/page?tab=2&access_token=SECRET\r\n"
    )
    response = OK.replace(b"\r\n", b"\r\nSet-Cookie: SECRET\r\nLocation: /next?sig=SECRET\r\n", 1)
    target, requests = f"{CHAT}?api-version=1&%6Bey=SECRET&pin=SECRET&max_tokens=5", []
    listed = {"secret_names": ["x-tenant-pin", "PIN"], "session_header": "Authorization"}
    async with proxied(answering(response, requests), **listed) as front:
        await front.ask(post(target=target, headers=secrets + b"X-Latin: caf\xe9\r\n"))
        (captured,) = await front.samples()
    assert secrets in requests[0][0]
    assert target.encode() in requests[0][0]
    assert "SECRET" not in repr(captured)
    assert captured.request.target == f"{CHAT}?api-version=1&max_tokens=5"
    assert dict(captured.request.headers)["Referer"] == "https://app.example/page?tab=2"


def test_a_header_that_was_harmless_once_is_still_judged_by_its_value():
    scrubber = Scrubber()
    for number in range(3000):
        harmless = [(b"X-Note", b"plain"), (b"X-Id", b"%d" % number)]
        kept = scrubber.headers([*harmless, (b"X-Note", b"Bearer SECRET"), (b"X-Id", b"/a?key=SECRET")])
        assert kept == (("X-Note", "plain"), ("X-Id", str(number)), ("X-Id", "/a"))


async def test_a_capture_is_packed_byte_for_byte_as_its_sample_would_be(monkeypatch):
    packed, put = [], Outbox.put
    monkeypatch.setattr(Outbox, "put", lambda outbox, sample: (packed.append(sample), put(outbox, sample)))
    async with proxied(answering(STREAM + chunked(b"\xffan", b"swer")), session_header="X-Session") as front:
        # The first session waits for the salt, and is packed again once that is loaded.
        await front.ask(post(headers=b"X-Session: first\r\n"))
        await front.samples()
        packed.clear()
        await front.ask(post(b"question", headers=b"X-Session: s\r\n"))
        await front.ask(post(b""))
        samples = (await front.samples(3))[1:]
    assert [(each.request.body, each.response.body) for each in samples] == [
        (b"question", b"\xffanswer"),
        (b"", b"\xffanswer"),
    ]
    assert packed == [codec.pack(each) for each in samples]


async def test_no_two_samples_share_an_id():
    async with proxied() as front:
        for _ in range(300):
            await front.ask(post())
        ids = {each.id for each in await front.samples(300)}
    assert len(ids) == 300
    assert all(re.fullmatch("[0-9a-f]{32}", id) for id in ids)


@pytest.mark.parametrize(
    ("routes", "request_line", "covered"),
    [
        (None, "POST /v1/chat/completions", True),
        (None, "POST /openai/deployments/gpt/chat/completions?api-version=1", True),
        (None, "POST /v1/responses", True),
        (None, "POST /v1/messages/?beta=true", True),
        (None, "POST /v1/messages/count_tokens", False),
        (None, "GET /v1/chat/completions", False),
        (None, "POST /refund?next=/v1/messages", False),
        (["/agents/*/runs/*/go", "get /search"], "POST /agents/7/runs/8/go", True),
        (["/agents/*/runs/*/go", "get /search"], "GET /search?q=1", True),
        (["/a.b"], "POST /axb", False),
        (["/*/*/*/*/*/x"], "POST " + "/" * 60_000, False),
        ([], "POST /", False),
    ],
    ids=lambda value: str(value)[:50],
)
def test_routes_choose_what_may_be_sampled(routes, request_line, covered):
    method, target = request_line.split()
    settings = SamplingSettings() if routes is None else SamplingSettings(routes=routes)
    assert Policy(settings).covers(method, target.encode()) is covered


async def test_a_route_may_be_completed_by_the_path_of_productions_url():
    async with proxied(prefix="/v1") as front:
        await front.ask(post(target="/responses"))
        assert (await front.samples())[0].request.target == "/responses"


async def test_a_replay_that_comes_back_is_served_and_not_sampled():
    async with proxied() as front:
        assert (await front.ask(post(b"replay").replace(b"\r\n", b"\r\nX-Shadow: 1\r\n", 1)))[1] == b"ok"
        await front.ask(post(b"live"))
        assert [sample.request.body for sample in await front.samples()] == [b"live"]


def test_the_rate_holds_and_a_higher_one_only_adds_sessions():
    sessions = [digest(f"user-{number}") for number in range(20_000)]
    low, high = (Policy(SamplingSettings(rate=rate)) for rate in (0.01, 0.2))
    assert set(filter(low.takes, sessions)) < set(filter(high.takes, sessions))
    assert sum(map(high.takes, sessions)) == pytest.approx(4000, abs=300)
    assert sum(high.takes(None) for _ in sessions) == pytest.approx(4000, abs=400)


@pytest.mark.parametrize("key", [{"session_header": "x-session-id"}, {"session_path": "metadata.user"}])
@pytest.mark.parametrize("limit", [{"rate": 0.3}, {"max_per_minute": 5}])
async def test_rate_and_ceiling_take_or_skip_whole_sessions(key, limit):
    async with proxied(**key, **limit) as front:
        for _ in range(3):
            for user in range(20):
                body = json.dumps({"metadata": {"user": user}}).encode()
                await front.ask(post(body, headers=b"X-Session-Id: %d\r\n" % user))
    sessions = [captured.session for captured in front.sent(Sample)]
    assert 0 < len(set(sessions)) < 12
    assert {sessions.count(session) for session in sessions} == {3}
    assert set(sessions) <= {SALT.session(digest(str(user))) for user in range(20)}
    assert front.counters["seen"] == 60


def test_the_ceiling_refills_and_makes_new_sessions_pay_for_long_ones():
    ceiling = Ceiling()
    assert sum(ceiling.admits(None, 60, now=0) for _ in range(100)) == 60
    assert sum(ceiling.admits(None, 60, now=10) for _ in range(100)) == 10
    assert all(ceiling.admits(digest("long"), 60, now=11) for _ in range(31))
    assert not ceiling.admits(digest("early"), 60, now=40)
    assert ceiling.admits(digest("late"), 60, now=43)
    assert not ceiling.admits(digest("early"), 60, now=500)


@pytest.mark.parametrize(
    "body", [b"\xff\xfe", b"[" * 10_000, b'{"user": "\\ud800"}', b"[]", b""], ids=range(5)
)
async def test_a_body_without_a_readable_session_is_sampled_alone(body):
    async with proxied(session_path="user") as front:
        assert (await front.ask(post(body)))[1] == b"ok"
        assert (await front.samples())[0].session is None


@pytest.mark.parametrize(
    ("limit", "reason"),
    [("max_sample_size", "too_large"), ("capture_size", "capture_full"), ("buffer_size", "buffer_full")],
)
async def test_what_does_not_fit_is_served_and_counted(limit, reason):
    requests = []
    async with proxied(answering(OK, requests), proxy={limit: "100kB"}) as front:
        assert (await front.ask(post(b"x" * 500_000)))[1] == b"ok"
        await front.ask(post(b"small"))
    assert len(requests[0][1]) == 500_000
    assert (front.counters.dropped(), front.counters["queued"]) == ({reason: 1}, 1)


@pytest.mark.parametrize(
    ("last", "kept"),
    [
        (b"data: [DONE]\n\n", True),
        (b'event: message_stop\r\ndata: {"type":"message_stop"}\r\n\r\n', True),
        (b'data: {"type":"response.completed","response":{}}\n\n', True),
        (b'data: {"type":"response.completed","resp', False),
        (b'data: {"text":"data: [DONE]"}\n\n', False),
    ],
)
async def test_a_client_that_hangs_up_on_the_last_event_has_not_left_early(last, kept):
    start = STREAM + chunked(b"data: {}\n\n" + last, end=False)
    async with proxied(answering(start)) as front:
        reader, writer = await front.open(post())
        await reader.readexactly(len(start))
        writer.close()
    assert [captured.response.ending for captured in front.sent(Sample)] == [Ending.COMPLETE] * kept


def gauge(front, name):
    front.sidecar.publish_gauges()
    return front.totals[name]


@pytest.mark.parametrize("state", ["down", "frozen"])
async def test_clients_are_served_while_the_queue_is_away_and_the_buffer_follows_later(state):
    async with proxied(proxy={"buffer_size": "50kB"}) as front:
        front.queue.state = state
        for seed in range(20):
            assert (await front.ask(post(random.Random(seed).randbytes(5000))))[1] == b"ok"
        await until(lambda: not gauge(front, "capture_bytes"))
        assert 0 < gauge(front, "buffer_bytes") <= 50_000
        front.queue.state = "up"
        await front.samples(20 - front.counters.dropped()["buffer_full"])


async def test_samples_wait_compressed_so_that_the_buffer_outlasts_a_longer_outage():
    async with proxied(proxy={"buffer_size": "50kB"}) as front:
        front.queue.state = "frozen"
        for _ in range(10):
            await front.ask(post(b"x" * 20_000))
            await until(lambda: not gauge(front, "capture_bytes") and gauge(front, "buffer_bytes") < 20_000)
        front.queue.state = "up"
        assert [each.request.body for each in await front.samples(10)] == [b"x" * 20_000] * 10


async def test_shutdown_waits_for_a_sample_that_is_still_being_compressed():
    body = random.Random(0).randbytes(5_000_000)
    async with proxied() as front:
        await front.ask(post(body))
    assert [each.request.body for each in front.sent(Sample)] == [body]


async def test_no_heartbeat_vouches_for_a_sample_that_is_behind_it():
    release = asyncio.Event()
    async with proxied(held_open(release)) as front:
        slow = asyncio.create_task(front.ask(post(b"slow")))
        for state in ("up", "frozen", "up", "down", "up"):
            front.queue.state = state
            await front.ask(post())
            await asyncio.sleep(0.12)
        release.set()
        await slow
    messages = front.queue.messages
    for index, beat in enumerate(messages):
        if isinstance(beat, Heartbeat):
            assert all(
                later.captured_at >= beat.watermark for later in messages[index:] if isinstance(later, Sample)
            )
            assert beat.queued == sum(isinstance(earlier, Sample) for earlier in messages[:index])
    final = messages[-1]
    assert (final.final, final.seen, final.queued, final.production_version) == (True, 6, 6, "v1")
    assert final.watermark > max(captured.captured_at for captured in front.sent(Sample))


async def test_an_endless_exchange_holds_the_watermark_only_so_long():
    release = asyncio.Event()
    async with proxied(held_open(release), proxy={"max_sample_age": 0.2}) as front:
        slow = asyncio.create_task(front.ask(post(b"slow")))
        await until(lambda: front.counters["sampled"])
        opened = time.time()
        await until(lambda: any(beat.watermark > opened for beat in front.sent(Heartbeat)))
        release.set()
        assert (await slow)[1] == b"ok"
    assert front.counters.dropped() == {"open_too_long": 1}


async def test_shutdown_keeps_its_deadlines_and_counts_what_it_loses():
    async with proxied(held_open(asyncio.Event())) as front:
        front.queue.state = "frozen"
        await front.ask(post())
        await front.open(post(b"slow"))
        await until(lambda: front.counters["sampled"] == 2)
        await asyncio.wait_for(front.sidecar.stop(), 10)
    assert front.counters.dropped() == {"shutdown": 2}
