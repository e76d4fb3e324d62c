"""What the listener sends to the queue, and what it refuses."""

import base64
import gzip
import json
import time

import pytest

from sampler import Heartbeat
from shadow.config import Config
from shadow.core.errors import UserError
from shadow.formats.reader import Reader
from shadow.runtime.checks import check_all
from tests.shadow.ingest.rig import exchange, listener, post

KEY = "Zq8vN3kT7xW1pL5mR9cB2dF6"


def lines(*records):
    return "\n".join(record if isinstance(record, str) else json.dumps(record) for record in records).encode()


async def test_one_exchange_an_array_and_gzipped_lines_are_all_read(tmp_path):
    async with listener(tmp_path) as (url, sent):
        url += "/exchanges"
        await post(url, exchange("a"))
        await post(url, [exchange("b"), exchange("c")])
        body = gzip.compress(lines(exchange("d"), "", exchange("e")))
        await post(url, data=body, headers={"Content-Encoding": "gzip"})
    assert [Reader().task(sample.request).turns[0].text for sample in sent.samples] == list("abcde")
    assert sent.ledger == {"seen": 5, "queued": 5}


async def test_credentials_and_session_keys_never_reach_the_queue(tmp_path):
    request = {"path": f"/v1/chat/completions?api_key={KEY}", "headers": {"Authorization": f"Bearer {KEY}"}}
    record = exchange(answer=f"Your key is {KEY}.", request=request, session="ada@example.com")
    record["request"]["body"]["api_key"] = KEY
    async with listener(tmp_path) as (url, sent):
        await post(f"{url}/exchanges", record)
    (sample,) = sent.samples
    assert KEY not in repr(sample)
    assert sample.salted
    assert "ada@" not in repr(sample)


async def test_a_late_sample_is_never_behind_a_watermark_already_sent(tmp_path):
    async with listener(tmp_path) as (url, sent):
        for number, age in enumerate((600, -600, 0)):
            await post(f"{url}/exchanges", exchange(str(number), started_at=time.time() - age))
    watermark = 0
    for message in sent.messages:
        if isinstance(message, Heartbeat):
            watermark = message.watermark
        else:
            assert watermark <= message.captured_at < time.time() + 1
    assert len(sent.samples) == 3


async def test_every_record_is_counted_once_under_what_became_of_it(tmp_path):
    body = lines(
        exchange(),
        "{broken",
        exchange(started_at="2020-01-01T00:00:00Z"),
        exchange("x" * 5000),
        {"request": {"method": "GET", "path": "/health"}},
        exchange("A replay", request={"headers": {"x-shadow": "1"}}),
    )
    async with listener(tmp_path, proxy={"max_sample_size": 4000}) as (url, sent):
        reply = json.loads((await post(f"{url}/exchanges", data=body)).content_bytes)
        await post(f"{url}/exchanges", data=body)
    assert [problem["record"] for problem in reply["problems"]] == [2, 3]
    assert sent.ledger == {"seen": 6, "queued": 1, "unreadable_request": 1, "too_old": 1, "too_large": 1}


async def test_sessions_are_taken_whole_and_losses_at_the_same_rate(tmp_path):
    turns = [
        exchange(f"{session} {turn}", request={"headers": {"X-Session": str(session)}})
        for turn in range(3)
        for session in range(200)
    ]
    async with listener(tmp_path, rate=0.25, sampling={"session_header": "x-session"}) as (url, sent):
        await post(f"{url}/exchanges", turns + [{"id": number} for number in range(200)])
    sessions = {sample.session for sample in sent.samples}
    assert 30 < len(sessions) < 70
    assert len(sent.samples) == 3 * len(sessions)
    assert 30 < sent.ledger["unreadable_request"] < 70


async def test_a_sender_that_samples_keeps_its_samples_and_its_counts(tmp_path):
    counts = {"id": "boot-1", "counts": {"seen": 120, "dropped": {"buffer_full": 2}}}
    record = exchange(request={"path": "/chat"}, sampled=True, production_version="v7")
    async with listener(tmp_path, rate=0) as (url, sent):
        await post(f"{url}/exchanges", [record, counts, counts])
    assert sent.ledger == {"seen": 120, "queued": 1, "buffer_full": 2}
    assert sent.messages[-1].production_version == "v7"


async def test_an_address_off_loopback_needs_a_token(tmp_path):
    with pytest.raises(UserError, match="Set SHADOW_INGEST_TOKEN"):
        async with listener(tmp_path, {"listen": "0.0.0.0:0"}):
            pass


async def test_a_token_is_demanded_once_it_is_set(tmp_path, monkeypatch):
    monkeypatch.setenv("SHADOW_INGEST_TOKEN", KEY)
    async with listener(tmp_path) as (url, sent):
        for token, status in (("", 401), ("wrong", 401), (KEY, 200)):
            headers = {"Authorization": f"Bearer {token}"}
            assert (await post(f"{url}/exchanges", exchange(token), headers=headers)).status == status
    assert sent.ledger == {"seen": 1, "queued": 1}


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (lines(exchange()), {"Origin": "https://example.com"}, 403),
        (lines(exchange()), {"Host": "example.com"}, 403),
        (lines(exchange()), {"Content-Encoding": "compress"}, 415),
        (b"not gzip", {"Content-Encoding": "gzip"}, 400),
        (b"plain words", {}, 400),
        (b"[" * 50_000, {}, 400),
        (b'{"counts": {"dropped": {"mystery": 1}}}', {}, 400),
        (b'{"counts": {"seen": -1}}', {}, 400),
        (b" " * 100_001, {}, 413),
        (gzip.compress(b" " * 1_000_000, mtime=0), {"Content-Encoding": "gzip"}, 413),
        (b"{}\n" * 10_001, {}, 413),
    ],
    ids=range(11),
)
async def test_a_bad_post_is_refused_whole(tmp_path, body, headers, status):
    async with listener(tmp_path, {"max_body_size": 100_000}) as (url, sent):
        assert (await post(f"{url}/exchanges", data=body, headers=headers)).status == status
        assert (await post(f"{url}/exchanges", exchange())).status == 200
    assert sent.ledger["queued"] == 1
    assert sent.ledger.get("too_large", 0) == (status == 413)


async def test_posts_past_the_rate_are_told_to_come_back(tmp_path):
    async with listener(tmp_path, {"max_posts_per_second": 1}) as (url, sent):
        replies = [await post(f"{url}/exchanges", exchange(str(number))) for number in range(5)]
    refused = [reply for reply in replies if reply.status == 429]
    assert refused[0].headers["Retry-After"] == "1"
    assert len(sent.samples) == 5 - len(refused)


async def test_a_compressed_body_is_given_as_base64(tmp_path):
    record = exchange()
    packed = gzip.compress(json.dumps(record["response"]["body"]).encode())
    headers = {"Content-Encoding": "gzip"}
    record["response"] = {"headers": headers, "body_base64": base64.b64encode(packed).decode()}
    record["request"]["headers"] = headers
    async with listener(tmp_path) as (url, sent):
        await post(f"{url}/exchanges", record)
    (sample,) = sent.samples
    answer = Reader().answer(sample.request, sample.response)
    assert Reader().task(sample.request).turns
    assert (answer.error, answer.latency) == (None, None)


async def test_check_needs_no_production_url_and_misses_a_token(tmp_path):
    server = {"listen": "127.0.0.1:0"}
    for listen, is_ok in (("127.0.0.1:0", True), ("0.0.0.0:0", False)):
        checks = await check_all(Config(data_dir=tmp_path, ingest={"listen": listen}, server=server))
        assert [check.name for check in checks if not check.ok] == ([] if is_ok else ["listeners"])
