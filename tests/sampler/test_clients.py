"""The official clients, and exchanges recorded from the providers, through the relay."""

import json

import anthropic
import openai
import pytest

from tests.absent import need_data
from tests.sampler.rig import answering, chunked, post, proxied, read_message

HELLO = [{"role": "user", "content": "Hello"}]
USAGE = {"input_tokens": 1, "output_tokens": 2}
MESSAGE = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": USAGE}
ROUTES = {
    "openai_chat": "/v1/chat/completions",
    "openai_responses": "/v1/responses",
    "anthropic_messages": "/v1/messages",
}


def response(content_type, pieces, status=200):
    head = f"HTTP/1.1 {status} X\r\nContent-Type: {content_type}\r\nTransfer-Encoding: chunked\r\n\r\n"
    return head.encode() + chunked(*pieces)


def provider(whole, events, end=b""):
    stream = [f"event: {event.get('type', '')}\ndata: {json.dumps(event)}\n\n".encode() for event in events]

    async def talk(reader, writer):
        while True:
            head, body = await read_message(reader)
            assert b"test-key" in head
            if json.loads(body).get("stream"):
                writer.write(response("text/event-stream", [*stream, end]))
            else:
                writer.write(response("application/json", [json.dumps(whole).encode()]))

    return talk


async def test_the_openai_client_works_streamed_and_not():
    whole = {"choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi there"}}]}
    events = [{"choices": [{"index": 0, "delta": {"content": text}}]} for text in ("Hi", " there")]
    async with (
        proxied(provider(whole, events, b"data: [DONE]\n\n")) as front,
        openai.AsyncOpenAI(base_url=f"{front.url}/v1", api_key="test-key", max_retries=0) as client,
    ):
        reply = await client.chat.completions.create(model="m", messages=HELLO)
        assert reply.choices[0].message.content == "Hi there"
        stream = await client.chat.completions.create(model="m", messages=HELLO, stream=True)
        assert [event.choices[0].delta.content async for event in stream] == ["Hi", " there"]
        assert "test-key" not in repr(await front.samples(2))


async def test_the_anthropic_client_works_streamed_and_not():
    events = [
        {"type": "message_start", "message": MESSAGE},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi there"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_stop"},
    ]
    async with (
        proxied(provider(MESSAGE | {"content": [{"type": "text", "text": "Hi there"}]}, events)) as front,
        anthropic.AsyncAnthropic(base_url=front.url, api_key="test-key", max_retries=0) as client,
    ):
        reply = await client.messages.create(model="m", max_tokens=9, messages=HELLO)
        assert reply.content[0].text == "Hi there"
        async with client.messages.stream(model="m", max_tokens=9, messages=HELLO) as stream:
            assert await stream.get_final_text() == "Hi there"
        assert "test-key" not in repr(await front.samples(2))


@pytest.fixture
def exchanges():
    with (need_data("wire") / "exchanges.jsonl").open(encoding="utf-8") as lines:
        return list(map(json.loads, lines))


async def test_recorded_exchanges_pass_and_are_captured_byte_for_byte(exchanges):
    assert len(exchanges) == 55
    for row in exchanges:
        question, answer, requests = (
            json.dumps(row["request_body"]).encode(),
            row["response_body"].encode(),
            [],
        )
        recorded = response(row["response_content_type"], answer.splitlines(True), row["response_status"])
        async with proxied(answering(recorded, requests), proxy={"drain_timeout": 0.001}) as front:
            head, body = await front.ask(post(question, ROUTES[row["format"]]))
        (captured,) = await front.samples()
        assert recorded.startswith(head), row["id"]
        assert body == captured.response.body == answer, row["id"]
        assert requests[0][1] == captured.request.body == question, row["id"]
