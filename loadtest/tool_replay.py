"""Records tau-bench's tool calls through the gateway, and replays each trial against a recording.

    python -m loadtest.tool_replay trajectories.jsonl

A line has `task_id`, `trial` and `messages` in OpenAI's chat format. The recorder, queue, store and listener
are the real ones. The tool server is scripted: it gives production the results that the trial had.
"""

import asyncio
import json
import secrets
import socket
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
from aiohttp import web

from sampler.messages import Request, Response, Sample
from sampler.queue import open_tool_queue
from sampler.tools.recorder import CallTotals, Recorder
from shadow.config import Config
from shadow.core.listening import listening
from shadow.tools.gateway import open_gateway
from shadow.tools.replays import Replay
from stats.store.client import open_store

READS = (
    *("get_user_details", "get_reservation_details", "search_direct_flight", "search_onestop_flight"),
    *("list_all_airports", "calculate", "think"),
)


def read_trials(path):
    """Each trial's calls as (name, arguments, result), by (task, trial)."""
    trials = {}
    for row in map(json.loads, path.read_text().splitlines()):
        asked = [call["function"] for message in row["messages"] for call in message.get("tool_calls") or ()]
        results = [message["content"] for message in row["messages"] if message["role"] == "tool"]
        trials[row["task_id"], row["trial"]] = [
            (call["name"], json.loads(call["arguments"]), result)
            for call, result in zip(asked, results, strict=True)
        ]
    return trials


def _tool_server(trials, leaked):
    async def answer(request):
        name = request.match_info["name"]
        if place := request.headers.get("X-Place"):
            task, trial, position = json.loads(place)
            return web.Response(text=trials[task, trial][position][2])
        if name not in READS:
            leaked.append(name)
        return web.Response(text="A fresh result.")

    app = web.Application()
    app.router.add_post("/{name}", answer)
    return app


async def _call_all(session, address, calls, tie, trial=None):
    replies = []
    for position, (name, arguments, _) in enumerate(calls):
        headers = {"baggage": tie} | ({"X-Place": json.dumps([*trial, position])} if trial else {})
        async with session.post(f"http://{address}/{name}", json=arguments, headers=headers) as reply:
            replies.append(await reply.text())
    return replies


async def measure(trials, folder):
    """The counts for each trial against its own recording, and for trial 1 against trial 0."""
    leaked = []
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = socket.create_server(("127.0.0.1", 0))
            record, replay = (f"127.0.0.1:{each.getsockname()[1]}" for each in (port, probe))
            url = await enter(listening(_tool_server(trials, leaked), "127.0.0.1:0", "tools"))
        calls = {f"POST /{name}": {"effect": "read", "idempotency": "strong"} for name in READS}
        tools = {
            "name": "airline",
            "url": url,
            "record_listen": record,
            "replay_listen": replay,
            "calls": calls,
        }
        config = Config(data_dir=folder, tools=[tools])
        gateway = await enter(open_gateway(config, await enter(open_store(config.store, folder))))
        consuming = asyncio.create_task(gateway.run())
        stack.push_async_callback(asyncio.wait, [consuming])
        stack.callback(consuming.cancel)
        recorder = Recorder(await enter(open_tool_queue(config.queue, folder)), CallTotals().counters())
        recorder.configure(config.tools, config.proxy, config.sampling)
        await recorder.start({"airline": port})
        stack.push_async_callback(recorder.stop, 0.1)
        session = await enter(aiohttp.ClientSession())

        async def record_trial(key):
            sample_id, began = secrets.token_hex(16), time.time()
            await _call_all(session, record, trials[key], f"shadow.sample={sample_id}", key)
            response = Response(200, (), b"", time.time() - began)
            return Sample(
                sample_id, began, "", Request("POST", "/", (), b""), response, None, recorder.outbox.boot_id
            )

        samples = [await record_trial(key) for key in trials]
        recordings = dict(zip(trials, await asyncio.gather(*map(gateway.recording, samples)), strict=True))

        async def replay_trials(pairs):
            counts = Counter()
            for played, recorded in pairs:
                each, replies = Replay("", recordings[recorded]), []

                async def send(replay_id, calls=trials[played], replies=replies):
                    replies += await _call_all(session, replay, calls, f"shadow.replay={replay_id}")
                    return Response(200, (), b"", 0.0)

                await gateway.replays.play(each, send)
                for taken, reply, (_, _, result) in zip(each.taken, replies, trials[played], strict=True):
                    counts[taken.step.origin.value] += 1
                    counts["stand_ins"] += taken.step.stand_in
                    counts["other_result"] += taken.step.origin == "reused" and reply != result
            return counts

        own = await replay_trials((key, key) for key in trials)
        other = await replay_trials((key, (key[0], 0)) for key in trials if key[1] == 1)
    return own, other, leaked


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        own, other, leaked = asyncio.run(measure(read_trials(Path(sys.argv[1])), Path(folder)))
    names = ("reused", "rerun", "diverged", "stand_ins", "other_result")
    print(f"{'':38}" + "".join(f"{name:>14}" for name in names))
    for title, counts in (("each trial against its own recording", own), ("trial 1 against trial 0", other)):
        print(f"{title:38}" + "".join(f"{counts[name]:14,}" for name in names))
    print(f"Replayed writes that reached the tool server: {len(leaked)}")


if __name__ == "__main__":
    main()
