"""Production thinks hard, and its real instrumentation does not record that. The model is scripted."""

import json
from dataclasses import replace

import openai
import pytest
from aiohttp import web
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from sampler import load_salt
from shadow.config import Config
from shadow.core.listening import listening
from shadow.gate.log_replay.run import LogReplay, Options
from shadow.sources.log_files.log import Log
from shadow.storage.log_index import open_log_index
from tests.shadow.live.rig import IS_RIGHT, RIGHT, WRONG, Live, completion
from tests.shadow.traces.test_instrumentations import instrumented

PROMPT = "Be brief."
# Wide margins let ninety pairs decide. Both sides share one busy process, so latency is noise.
GATE = {"margins": {"success": 0.15, "error": 0.15, "cost": 100, "latency": 1000}}


async def answer(request):
    """Gets every second order wrong unless it thinks hard, and all of them under a careless prompt."""
    body = await request.json()
    system, question = (message["content"] for message in body["messages"])
    number = int(question.split()[-1])
    is_right = system == PROMPT and (number % 2 == 0 or body.get("reasoning_effort") == "high")
    reply = completion(RIGHT if is_right else WRONG) | {"id": f"r{number}", "object": "chat.completion"}
    reply["choices"][0]["index"] = 0
    return web.json_response(reply)


@pytest.fixture
async def traced(tmp_path):
    """Yields production's traces, and the candidates."""
    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    async with listening(app, "127.0.0.1:0", "test") as url:
        with instrumented("opentelemetry") as telemetry:
            async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none") as client:
                for number in range(90):
                    messages = [
                        {"role": "system", "content": PROMPT},
                        {"role": "user", "content": f"Order {number}"},
                    ]
                    await client.chat.completions.create(
                        model="m", messages=messages, reasoning_effort="high"
                    )

        def candidate(name, prompt, **settings):
            (tmp_path / name).write_text(prompt)
            return {"name": name, "api_base": f"{url}/v1", "system_prompt_file": tmp_path / name, **settings}

        mended = candidate("mended", PROMPT, params={"reasoning_effort": "high"})
        yield telemetry, [candidate("twin", PROMPT), candidate("saboteur", "Be careless."), mended]


async def test_a_twin_is_held_and_not_blamed_for_an_option_that_its_traces_omit(traced, tmp_path):
    telemetry, candidates = traced
    live = Live(tmp_path)
    async with live.stack:
        await live.open()
        await live.start({}, candidates=candidates, graders=[IS_RIGHT], gate=GATE)
        await live.send([replace(sample, production_version="v1") for sample in telemetry.results()])
        await live.beat(ahead=86400)
        assert await live.outcomes() == {"twin": {"rebuilt"}, "saboteur": "block", "mended": "promote"}
        report = await live.report("twin")
        assert not [name for name in report.metrics if "control" in name]


async def test_a_replay_of_the_traces_gives_the_same_verdicts(traced, tmp_path):
    telemetry, candidates = traced
    path = tmp_path / "traces.jsonl"
    path.write_text(json.dumps(MessageToDict(encode_spans(telemetry.spans.get_finished_spans()))))
    config = Config(data_dir=tmp_path / "data", candidates=candidates, graders=[IS_RIGHT], gate=GATE)
    salt, verdicts = await load_salt(config.queue, config.data_dir), {}
    for candidate in config.candidates:
        with open_log_index() as index:
            log = Log(index, config, salt)
            log.read([path])
            replay = LogReplay(log, config, candidate, salt, Options(files=[path], limit=1000))
            verdicts[candidate.name] = (await replay.run()).verdict
    assert verdicts == {"twin": "collecting", "saboteur": "block", "mended": "promote"}
