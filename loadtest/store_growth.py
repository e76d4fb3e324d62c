"""What a conversation takes in the store, over every table, beside the released commit.

The agents and the judge are scripted, and write seeded text that compresses as prose does. A hundred turns go
through `shadow evaluate`. A thousand, which a client would send as a gigabyte, go straight to the code that
writes transcripts. Sizes are those of the tables' files once they are merged.
"""

import asyncio
import json
import random
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from pathlib import Path

from aiohttp import web

from judges import Answer, Scorecard, Task, Turn
from loadtest import released
from loadtest.evaluator.rig import Rig
from loadtest.figures import Figure, show
from sampler.messages import Request, Response, Sample
from sampler.queue import open_queue
from sampler.queue.settings import QueueSettings
from shadow.storage.history import insert_results
from shadow.storage.transcripts import Transcript
from stats.store import PRODUCTION, SampleRow, StoreSettings, moment, open_store
from tests.clickhouse import sql
from tests.harness import Services
from tests.waiting import eventually

TURNS, MESSAGE_SIZE = 100, 1085
ORDINARY_PAIRS = 300
_JSON = (("Content-Type", "application/json"),)
_BYTES = "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = currentDatabase()"
_TABLES = "SELECT name FROM system.tables WHERE database = currentDatabase()"
_letters = random.Random(0)
_WORDS = ["".join(_letters.choices("eeettaaooiinnsshrdlcumwfgypb", k=2 + rank % 7)) for rank in range(5000)]
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


def prose(seed: str, size: int = MESSAGE_SIZE) -> str:
    return " ".join(random.Random(seed).choices(_WORDS, cum_weights=_ZIPF, k=size // 3))[:size]


def question(turn: int) -> str:
    """Every tenth has an address, whose placeholder differs in each later turn."""
    address = f"Write to user{turn}@example.com. " if turn % 10 == 0 else ""
    return (address + prose(f"question {turn}"))[:MESSAGE_SIZE]


def chat_reply(text: str) -> dict:
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return {"id": uuid.uuid4().hex, "model": "m", "choices": [choice]}


def a2a_reply(text: str, context: str) -> dict:
    status = {"state": "TASK_STATE_COMPLETED", "message": {"role": "ROLE_AGENT", "parts": [{"text": text}]}}
    return {
        "jsonrpc": "2.0",
        "result": {"task": {"id": uuid.uuid4().hex, "contextId": context, "status": status}},
    }


def responses_reply(text: str) -> dict:
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    return {"id": f"resp_{uuid.uuid4().hex}", "status": "completed", "output": [message]}


def candidate() -> web.Application:
    """An agent whose every answer is new text, so that it shares none with production."""

    async def answer(request: web.Request) -> web.Response:
        text = prose(await request.text())
        replies = {"/a2a": a2a_reply(text, "its own"), "/v1/responses": responses_reply(text)}
        return web.json_response(replies.get(request.path) or chat_reply(text))

    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    return app


def sample(path: str, body: dict, reply: dict, session: str | None = None) -> Sample:
    request = Request("POST", path, _JSON, json.dumps(body).encode())
    response = Response(200, _JSON, json.dumps(reply).encode(), 1.0)
    return Sample(uuid.uuid4().hex, time.time(), "v1", request, response, session)


def histories() -> list[list[dict]]:
    """Returns each turn's messages, which end with its answer."""
    messages = []
    for turn in range(TURNS):
        messages.append({"role": "user", "content": question(turn)})
        messages.append({"role": "assistant", "content": prose(f"answer {turn}")})
    return [messages[: 2 * turn + 2] for turn in range(TURNS)]


def resent_chat() -> list[Sample]:
    return [
        sample("/v1/chat/completions", {"model": "m", "messages": asked}, chat_reply(answer["content"]))
        for *asked, answer in histories()
    ]


def resent_responses() -> list[Sample]:
    return [
        sample("/v1/responses", {"model": "m", "input": asked}, responses_reply(answer["content"]))
        for *asked, answer in histories()
    ]


def held_by_server() -> list[Sample]:
    samples = []
    for *earlier, asked, answer in histories():
        message = {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": [{"text": asked["content"]}]}
        message |= {"contextId": "context"} if earlier else {}
        body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
        samples.append(sample("/a2a", body, a2a_reply(answer["content"], "context"), session="a" * 32))
    return samples


def ordinary() -> list[Sample]:
    """Single turns of 4 KB in, of which 3 KB is one system prompt, and 2 KB out."""
    samples = []
    for number in range(ORDINARY_PAIRS):
        system = {"role": "system", "content": prose("system", 3000)}
        body = {"model": "m", "messages": [system, {"role": "user", "content": prose(f"ask {number}", 1000)}]}
        samples.append(sample("/v1/chat/completions", body, chat_reply(prose(f"reply {number}", 2000))))
    return samples


def growth(workloads: list[list[Sample]], *, is_released: bool = False) -> list[int]:
    """Returns the bytes by which each of the workloads, one after the other, makes a store grow."""
    with Rig() as rig:
        services = Services()
        rig.callback(services.close)
        agent = {"name": "next", "url": services.serve(candidate())}
        if is_released:
            rig.shadow.environment |= released.environment()
            agent["side_effects"] = None
        rig.shadow.configure(candidates=[agent], panel={} if is_released else {"probes": False})
        _, metric = rig.start_evaluator()
        url, sizes, sent = rig.shadow.config["store"]["url"], [0], 0

        async def send(samples: list[Sample]) -> None:
            async with open_queue(QueueSettings(), rig.folder / ".shadow") as queue:
                assert not await queue.send(samples)

        for samples in workloads:
            asyncio.run(send(samples))
            sent += len(samples)
            eventually(lambda: metric() >= sent, seconds=900)  # noqa: B023
            assert sql(url, "SELECT uniqExact(sample) FROM pairs WHERE skipped = ''") == [[str(sent)]]
            for (table,) in sql(url, _TABLES):
                sql(url, f"OPTIMIZE TABLE {table} FINAL")
            sizes.append(int(sql(url, _BYTES)[0][0]))
    return [after - before for before, after in pairwise(sizes)]


async def written_alone(folder: Path) -> dict[int, int]:
    """Returns the bytes that the transcripts of a client that resends its history take, by its turns."""
    sizes, messages, at = {}, [], moment(time.time())
    async with open_store(StoreSettings(), folder) as store:
        rows = []
        for turn in range(1, 10 * TURNS + 1):
            messages.append(Turn("user", question(turn)))
            task, answer = Task(tuple(messages)), Answer(prose(f"answer {turn}"))
            messages.append(Turn("assistant", answer.text))
            rows.append(SampleRow(at, f"{turn:04}", session="session"))
            rows += Transcript(task, answer, Scorecard()).rows(at, f"{turn:04}", PRODUCTION)
            if turn % 25 == 0:
                await insert_results(store, rows)
                rows = []
            if turn in (TURNS, 10 * TURNS):
                for table in (await store.columns(_TABLES))[0]:
                    await store.execute(f"OPTIMIZE TABLE {table} FINAL")
                ((sizes[turn],),) = await store.columns(_BYTES)
    return sizes


def main() -> int:
    released.environment()
    with ThreadPoolExecutor() as threads, tempfile.TemporaryDirectory() as folder:
        before = threads.submit(growth, [resent_chat()], is_released=True)
        resent = threads.submit(growth, [resent_chat(), resent_responses(), ordinary()])
        held = threads.submit(growth, [held_by_server()])
        alone = asyncio.run(written_alone(Path(folder)))
    (chat, responses, pairs), size = resent.result(), 2 * TURNS * MESSAGE_SIZE
    figures = [
        Figure(f"store over {TURNS} turns' text, released", before.result()[0] / size, "x"),
        Figure("  history resent, chat", chat / size, "x", at_most=4),
        Figure("  history resent, Responses", responses / size, "x", at_most=4),
        Figure("  history held by the server, A2A", held.result()[0] / size, "x", at_most=4),
        Figure("transcripts of 1,000 turns over 100", alone[10 * TURNS] / alone[TURNS], "x", at_most=11.5),
        Figure("store for one ordinary pair", pairs / ORDINARY_PAIRS, "B"),
    ]
    for figure in figures:
        show(figure)
    return any(figure.missed for figure in figures)


if __name__ == "__main__":
    sys.exit(main())
