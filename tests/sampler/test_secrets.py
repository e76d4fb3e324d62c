"""What the queue is given of requests and responses that hold credentials."""

import gzip
import json

import pytest

from sampler import codec
from sampler.sampling import digest
from tests.sampler.rig import SALT, answering, post, proxied

SECRET = "s3cr3t-0123456789abcdef"
QUESTION = {"messages": [{"role": "user", "content": "Where is my parcel?"}]}


def response(status, body, headers=b""):
    return b"HTTP/1.1 %d X\r\n%bContent-Length: %d\r\n\r\n%b" % (status, headers, len(body), body)


async def queued(body, headers=b"", answer=None, **sampling):
    """The sample that is queued. Production must get the body as it was sent."""
    received = []
    async with proxied(answering(answer or response(200, b"{}"), received), **sampling) as front:
        await front.ask(post(body, headers=headers))
        (sample,) = await front.samples()
    assert received[0][1] == body
    return sample


def as_text(sample):
    return repr(codec.decode(codec.encode(sample)))


@pytest.mark.parametrize(
    "fields",
    [
        {"mcp_servers": [{"type": "url", "url": "https://tools.example", "authorization_token": SECRET}]},
        {"tools": [{"type": "mcp", "server_url": "https://tools.example", "authorization": SECRET}]},
        {"tools": [{"type": "mcp", "server_url": "https://tools.example", "headers": {"X-Team": SECRET}}]},
        {"tools": [{"type": "mcp", "server_url": f"https://tools.example/mcp?api_key={SECRET}"}]},
        {"api_key": SECRET},
        {"config": {"configurable": {"openaiApiKey": SECRET}}},
        {"data_sources": [{"parameters": {"authentication": {"type": "api_key", "key": SECRET}}}]},
        {"oauth": {"client_secret": SECRET}},
        {"extra_headers": {"Authorization": f"Bearer {SECRET}"}},
    ],
    ids=lambda fields: json.dumps(fields).replace(SECRET, "")[:70],
)
@pytest.mark.parametrize("compressed", [False, True])
async def test_a_credential_in_the_body_is_not_queued(fields, compressed):
    body = json.dumps(QUESTION | fields).encode()
    if compressed:
        sample = await queued(gzip.compress(body), b"Content-Encoding: gzip\r\n")
    else:
        sample = await queued(body)
    assert SECRET not in as_text(sample)
    assert json.loads(sample.request.body)["messages"] == QUESTION["messages"]
    assert sample.credentials_removed


async def test_a_credential_in_a_form_is_not_queued():
    form = b"Content-Type: application/x-www-form-urlencoded\r\n"
    sample = await queued(f"q=parcel&client_secret={SECRET}".encode(), form)
    assert sample.request.body == b"q=parcel"


@pytest.mark.parametrize("echo", [SECRET, f"{SECRET[:10]}***{SECRET[-4:]}"])
async def test_a_key_that_an_error_echoes_is_not_queued(echo):
    error = json.dumps({"error": {"message": f"Incorrect API key provided: {echo}"}}).encode()
    sample = await queued(b"{}", f"Authorization: Bearer {SECRET}\r\n".encode(), response(401, error))
    assert SECRET[:10] not in as_text(sample)
    assert b"Incorrect API key provided" in sample.response.body


@pytest.mark.parametrize(
    "fields",
    [
        {"max_tokens": 5, "next_page_token": "CiAKGjBpNDd2Nmp2", "token": "ETH"},
        {"tools": [{"name": "login", "input_schema": {"properties": {"password": {"type": "string"}}}}]},
        {"messages": [{"role": "user", "content": 'Why does {"api_key": "abc123def456"} fail?'}]},
    ],
)
async def test_a_body_that_only_speaks_of_credentials_is_queued_byte_for_byte(fields):
    body = json.dumps(QUESTION | fields, indent=1).encode()
    sample = await queued(body)
    assert (sample.request.body, sample.credentials_removed) == (body, False)


async def test_a_sessions_digest_cannot_be_confirmed_without_the_salt():
    async with proxied(session_header="X-Session") as front:
        for count in (1, 2):
            await front.ask(post(headers=b"X-Session: ada@example.com\r\n"))
            samples = await front.samples(count)
    guess = digest("ada@example.com")
    assert {sample.session for sample in samples} == {SALT.session(guess)} != {guess}
