import asyncio
import random
import string
import tracemalloc
from contextlib import suppress

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from sampler import codec
from sampler.messages import Ending, Heartbeat, RecordedCall, Request, Response, Sample
from tests.sampler.rig import heartbeat, sample

quick = settings(derandomize=True, deadline=None, max_examples=100, database=None)


def framed(fields, bodies=b"", kind=1):
    return bytes([1, kind]) + zstandard.compress(len(fields).to_bytes(4) + fields + bodies)


@quick
@given(st.binary(), st.none() | st.text())
def test_a_message_comes_back_as_it_went(body, session):
    for message in (sample(body, session), heartbeat()):
        assert codec.decode(codec.encode(message)) == message


@pytest.mark.parametrize("sizes", [[2**20], [10_000] * 100], ids=["one large", "many small"])
async def test_encoding_a_batch_keeps_its_order_and_lets_requests_through(sizes):
    messages = [sample(bytes(size)) for size in sizes]
    request = asyncio.Event()
    asyncio.get_running_loop().call_soon(request.set)
    encoded = await codec.encode_all([*map(codec.pack, messages)])
    assert request.is_set()
    assert [codec.decode(each.data) for each in encoded] == messages


def test_text_that_repeats_nothing_is_compressed_into_a_frame_that_any_zstd_reads():
    body = "".join(random.Random(0).choices(string.ascii_lowercase, k=10_000)).encode()
    data = codec.encode(sample(body))
    assert len(data) < 0.7 * len(body)
    assert body in zstandard.decompress(data[2:])


def test_version_1_stays_readable_and_may_gain_fields():
    fields = b"""{"id": "a", "captured_at": 1.5, "production_version": "v1", "session": "s", "added_later": 1,
        "request": {"method": "POST", "target": "/", "headers": [["A", "b"]], "body": {"$bytes": [0, 1]}},
        "response": {"status": 200, "headers": [], "body": {"$bytes": [1, 3]}, "latency": 0.5,
                     "ending": "cut", "arrivals": [[2, 0.25]]}}"""
    request = Request("POST", "/", (("A", "b"),), b"q")
    response = Response(200, (), b"\xffa", 0.5, Ending.CUT, ((2, 0.25),))
    assert codec.decode(framed(fields, b"q\xffa")) == Sample("a", 1.5, "v1", request, response, "s")
    fields = b'{"boot_id": "b", "role": "proxy", "sent_at": 2, "watermark": 1, "dropped": {"ceiling": 3}}'
    assert codec.decode(framed(fields, kind=2)) == Heartbeat("b", "proxy", 2, 1, dropped={"ceiling": 3})
    fields = b"""{"id": "c", "sample": "a", "server": "shop", "captured_at": 2, "response": null,
        "request": {"method": "POST", "target": "/", "headers": [["A", "b"]], "body": {"$bytes": [0, 1]}}}"""
    assert codec.decode(framed(fields, b"q", kind=3)) == RecordedCall("c", "a", "shop", 2, request, None)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: b"", "not a version 1"),
        (lambda: b"\x02" + codec.encode(sample())[1:], "newer Shadow"),
        (lambda: framed(b"{}", kind=99), "unknown message kind"),
        (lambda: framed(b'{"id": ["SECRET"]}'), "invalid field id"),
        (lambda: framed(b'{"a":' * 10_000), "damaged"),
        (lambda: framed(b'{"a":' * 1000 + b"1" + b"}" * 1000), "damaged"),
        (lambda: framed(b'{"id": {"$bytes": "ab"}}'), "damaged"),
        (lambda: codec.encode(sample())[:-1], "damaged"),
        (lambda: framed(b"{}", bytes(codec.MAX_DECODED_SIZE)), "larger than"),
    ],
)
def test_what_cannot_be_read_is_refused_with_a_reason_that_quotes_nothing(make, reason):
    with pytest.raises(codec.Undecodable, match=reason) as refusal:
        codec.decode(make())
    assert "SECRET" not in str(refusal.value)


def test_a_frame_that_understates_its_size_is_not_decompressed():
    honest = framed(b"{}", bytes(100 * 2**20))
    lying = honest.replace(codec.decoded_size(honest).to_bytes(4, "little"), (100).to_bytes(4, "little"), 1)
    assert codec.decoded_size(lying) == 100
    tracemalloc.start()
    try:
        with pytest.raises(codec.Undecodable, match="damaged"):
            codec.decode(lying)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


@quick
@given(st.integers(0, 250), st.binary(min_size=1, max_size=4))
def test_a_damaged_message_is_never_read_as_another(position, damage):
    message = sample()
    data = codec.encode(message)
    with suppress(codec.Undecodable):
        assert codec.decode(data[:position] + damage + data[position + len(damage) :]) == message
