"""Spans from OpenTelemetry's own SDK and exporters, and the wait for a trace's end."""

import asyncio
import json

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from shadow.config.ingest import IngestSettings
from shadow.formats.reader import Reader
from shadow.ingest.open_traces import OpenTraces
from shadow.sources.traces import read_spans
from tests.sampler.rig import until
from tests.shadow.ingest.rig import listener, post
from tests.shadow.live.rig import RIGHT

PROTOBUF, JSON = {"Content-Type": "application/x-protobuf"}, {"Content-Type": "application/json"}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}


def content(question):
    def said(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    return {
        "gen_ai.input.messages": said("user", question),
        "gen_ai.output.messages": said("assistant", RIGHT),
    }


def recording():
    finished, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(finished))
    return provider.get_tracer("scripted"), finished


def agent_trace(question="Order 1?", session="chat-1"):
    """Returns a scripted run's spans as they end: a model call, a tool call, and the agent around them."""
    tracer, finished = recording()
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": session}
    with tracer.start_as_current_span("agent", attributes=agent | content("Where is it?")):
        tracer.start_span("chat", attributes=CHAT | content(question)).end()
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "track"}
        results = {"gen_ai.tool.call.arguments": "{}", "gen_ai.tool.call.result": "Friday"}
        tracer.start_span("tool", attributes=tool | results).end()
    return finished.get_finished_spans()


def encoded(spans):
    return encode_spans(spans).SerializeToString()


def parsed(spans):
    return read_spans(encoded(spans), "traces", is_json=False)


async def test_an_exporters_spans_become_samples_once_their_trace_has_ended(tmp_path, monkeypatch):
    monkeypatch.setenv("SHADOW_INGEST_TOKEN", "secret")
    spans = agent_trace()
    async with listener(tmp_path, {"trace_pause": 0.05}) as (url, sent):
        exporter = OTLPSpanExporter(
            f"{url}/v1/traces", headers={"Authorization": "Bearer secret"}, compression=Compression.Gzip
        )
        for batch in (spans[:2], spans[:2], spans[2:]):
            assert await asyncio.to_thread(exporter.export, batch) is SpanExportResult.SUCCESS
        await until(lambda: len(sent.samples) == 2)
        await asyncio.to_thread(exporter.export, spans)
        exporter.shutdown()
    call, run = sent.samples
    assert Reader().answer(call.request, call.response).text == RIGHT
    assert b"track" in run.request.body + run.response.body
    assert run.agent_run
    assert call.session == run.session
    assert call.production_version == "v1"
    assert sent.ledger == {"seen": 2, "queued": 2}


async def test_content_that_is_exported_as_a_log_joins_its_span(tmp_path):
    tracer, finished = recording()

    def call_and_export(url):
        logs = LoggerProvider(shutdown_on_exit=False)
        logs.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter(f"{url}/v1/logs")))
        with tracer.start_as_current_span("chat", attributes=CHAT):
            details = "gen_ai.client.inference.operation.details"
            logs.get_logger("scripted").emit(event_name=details, attributes=content("Order 1?"))
        logs.shutdown()

    async with listener(tmp_path) as (url, sent):
        await asyncio.to_thread(call_and_export, url)
        tracer.start_span("chat", attributes=CHAT).end()
        await post(f"{url}/v1/traces", data=encoded(finished.get_finished_spans()), headers=PROTOBUF)
    assert Reader().task(sent.samples[0].request).turns[0].text == "Order 1?"
    assert sent.ledger == {"seen": 2, "queued": 1, "no_content": 1}


async def test_the_traces_of_a_session_are_sampled_together(tmp_path):
    spans = [span for number in range(80) for span in agent_trace(session=str(number % 40))]
    async with listener(tmp_path, rate=0.5) as (url, sent):
        await post(f"{url}/v1/traces", data=encoded(spans), headers=PROTOBUF)
    sessions = {sample.session for sample in sent.samples}
    assert 10 < len(sessions) < 30
    assert len(sent.samples) == 4 * len(sessions)


async def test_a_trace_with_no_room_is_a_partial_success_and_a_counted_loss(tmp_path):
    large, small = agent_trace("x" * 50_000), agent_trace()
    async with listener(tmp_path, {"trace_buffer_size": 20_000}) as (url, sent):
        reply = await post(f"{url}/v1/traces", data=encoded(small[:2] + large[:2]), headers=PROTOBUF)
        await post(f"{url}/v1/traces", data=encoded(small[2:] + large[2:]), headers=PROTOBUF)
    assert reply.status == 200
    assert ExportTraceServiceResponse.FromString(reply.content_bytes).partial_success.rejected_spans == 2
    assert sent.ledger == {"seen": 4, "queued": 2, "capture_full": 2}


@pytest.mark.parametrize(
    ("body", "headers", "status", "said"),
    [
        (b"{}", JSON, 200, b"{}"),
        (b"", PROTOBUF, 200, b""),
        (b"[", JSON, 400, b'{"message": "OTLP traces'),
        (b"\xff\xff", PROTOBUF, 400, b"\x12"),
        (b"{}", {"Content-Type": "text/plain"}, 415, b'{"message": "Content-Type'),
    ],
)
async def test_a_reply_is_in_the_encoding_of_its_request(tmp_path, body, headers, status, said):
    async with listener(tmp_path) as (url, _):
        reply = await post(f"{url}/v1/traces", data=body, headers=headers)
    assert reply.status == status
    assert reply.content_bytes.startswith(said)


def test_a_trace_waits_longer_without_its_root_and_an_agent_is_not_judged_without_its_steps():
    traces, spans = OpenTraces(IngestSettings()), parsed(agent_trace())
    traces.add(spans[:2], now=0)
    assert not traces.take_ended(299)
    (first_part,) = traces.take_ended(300)
    traces.add(spans[2:], now=400)
    assert not traces.take_ended(409)
    (second_part,) = traces.take_ended(410)
    assert not first_part.calls()[0].outcome.agent_run
    assert [call.outcome.reason for call in second_part.calls()] == ["agent_run"]
    assert traces.size == 0
