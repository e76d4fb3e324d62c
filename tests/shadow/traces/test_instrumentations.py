"""Traces from the real instrumentations of the OpenAI SDK, in front of a scripted model."""

import asyncio
import contextvars
import json
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module

import openai
import pytest
from aiohttp import web
from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.propagate import extract
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from judges import mark_own_process, own_call_headers
from shadow.core.listening import listening
from shadow.formats.reader import Reader
from shadow.gate.report import REBUILT_WARNING
from shadow.sources.traces import read_spans, samples_of
from tests.shadow.live.rig import IS_RIGHT, RIGHT, WRONG, Live, completion

INSTRUMENTATIONS = {
    "opentelemetry": "opentelemetry.instrumentation.genai.openai",
    "openinference": "openinference.instrumentation.openai",
    "openllmetry": "opentelemetry.instrumentation.openai",
}
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}
TOOLS = [
    {"type": "function", "function": {"name": "track", "description": "Finds it.", "parameters": SCHEMA}}
]
CALL = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": '{"order": 7}'}}


def conversation(number):
    return [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": f"Where is order {number}?"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "content": f"Order {number} leaves on Friday.", "tool_call_id": "c1"},
    ]


def scripted_model(saboteur=False):
    """It is right only if the whole request reached it. The saboteur fails on every second order."""

    async def handle(request):
        body = await request.json()
        number = int(body["messages"][1]["content"].split()[-1][:-1])
        is_whole = body["messages"] == conversation(number) and body.get("tools") == TOOLS
        is_right = is_whole and body.get("temperature") == 0.5 and not (saboteur and number % 2 == 0)
        reply = completion(RIGHT if is_right else WRONG) | {"id": f"r{number}", "object": "chat.completion"}
        reply["choices"][0]["index"] = 0
        reply["usage"] = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
        if not body.get("stream"):
            return web.json_response(reply)
        reply["choices"][0]["delta"] = reply["choices"][0].pop("message")
        events = f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n"
        return web.Response(text=events, content_type="text/event-stream")

    app = web.Application()
    app.router.add_post("/v1/chat/completions", handle)
    return listening(app, "127.0.0.1:0", "test")


class Telemetry:
    def __init__(self):
        self.spans, self.logs = InMemorySpanExporter(), InMemoryLogRecordExporter()
        self.tracers, self.loggers = TracerProvider(ALWAYS_ON), LoggerProvider()
        self.tracers.add_span_processor(SimpleSpanProcessor(self.spans))
        self.loggers.add_log_record_processor(SimpleLogRecordProcessor(self.logs))
        self.span = self.tracers.get_tracer("test").start_as_current_span

    def results(self):
        traces = encode_spans(self.spans.get_finished_spans()).SerializeToString()
        logs = encode_logs(self.logs.get_finished_logs()).SerializeToString()
        by_trace = {}
        for span in read_spans(traces, "traces", is_json=False) + read_spans(logs, "logs", is_json=False):
            by_trace.setdefault(span.trace_id, []).append(span)
        return [result for spans in by_trace.values() for result in samples_of(spans)]


@contextmanager
def instrumented(*names, content="SPAN_ONLY"):
    telemetry = Telemetry()
    instrumentors = [import_module(INSTRUMENTATIONS[name]).OpenAIInstrumentor() for name in names]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", content)
        for instrumentor in instrumentors:
            instrumentor.instrument(tracer_provider=telemetry.tracers, logger_provider=telemetry.loggers)
        try:
            yield telemetry
        finally:
            for instrumentor in reversed(instrumentors):
                instrumentor.uninstrument()


@pytest.fixture
async def ask():
    async with scripted_model() as url, openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none") as client:

        async def ask(number, stream=False):
            reply = await client.chat.completions.create(
                model="m", messages=conversation(number), tools=TOOLS, temperature=0.5, stream=stream
            )
            if stream:
                async for _ in reply:
                    pass

        yield ask


async def run_agent(telemetry, ask, number):
    def said(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    agent = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.input.messages": said("user", f"Where is order {number}?"),
        "gen_ai.output.messages": said("assistant", RIGHT),
    }
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": "Friday"}
    with telemetry.span("invoke_agent", attributes=agent):
        with telemetry.span("track", attributes=tool):
            pass
        await ask(number, stream=True)


@pytest.mark.parametrize("name", INSTRUMENTATIONS)
async def test_the_twin_is_promoted_and_the_saboteur_is_blocked(name, ask, tmp_path):
    with instrumented(name) as telemetry:
        for number in range(70):
            await (ask(number, stream=number % 2 == 0) if number % 10 else run_agent(telemetry, ask, number))
    live = Live(tmp_path)
    async with live.stack, scripted_model() as twin, scripted_model(saboteur=True) as saboteur:
        await live.open()
        candidates = [{"name": "twin", "url": twin}, {"name": "saboteur", "url": saboteur}]
        # Wide margins let seventy pairs decide. Both sides share one busy process, so latency is noise.
        margins = {"success": 0.2, "error": 0.2, "cost": 100, "latency": 1000}
        await live.start({}, candidates=candidates, graders=[IS_RIGHT], gate={"margins": margins})
        await live.send([replace(sample, production_version="v1") for sample in telemetry.results()])
        await live.beat(ahead=86400)
        assert await live.outcomes() == {"twin": "promote", "saboteur": "block"}
        report = await live.report("twin")
        assert REBUILT_WARNING in report.warnings
        assert report.skips == {"agent_run": 7}
        judged = await live.store.columns(
            "SELECT count() FROM samples WHERE dropped = 'agent_run' AND metrics['success'] = 1 "
            "AND metrics['tool_calls'] = 1"
        )
        assert judged[0][0] == 7


async def test_content_in_logs_is_joined_to_its_span(ask):
    with instrumented("opentelemetry", content="EVENT_ONLY") as telemetry:
        await ask(1)
    (sample,) = telemetry.results()
    assert json.loads(sample.request.body)["messages"] == conversation(1)
    assert sample.response.latency > 0
    telemetry.spans.clear()
    assert [alone.id for alone in telemetry.results()] == [sample.id]


async def test_a_span_without_content_says_how_to_turn_it_on(ask):
    with instrumented("opentelemetry", content="NO_CONTENT") as telemetry:
        await ask(1)
    (skip,) = telemetry.results()
    assert skip.reason == "no_content"
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY" in skip.message


async def test_a_call_under_two_instrumentations_counts_once(ask):
    with instrumented("opentelemetry", "openinference") as telemetry, telemetry.span("request"):
        await ask(1)
    assert len(telemetry.spans.get_finished_spans()) == 3
    (sample,) = telemetry.results()
    assert Reader().answer(sample.request, sample.response).input_tokens == 20


async def test_shadows_own_calls_are_not_sampled(ask):
    with instrumented("opentelemetry") as telemetry:
        with telemetry.span("a server that Shadow called", extract(own_call_headers())):
            await ask(1)
        shadows_process = contextvars.copy_context()
        shadows_process.run(mark_own_process)
        await asyncio.create_task(ask(2), context=shadows_process)
    assert len(telemetry.spans.get_finished_spans()) == 3
    assert telemetry.results() == []
