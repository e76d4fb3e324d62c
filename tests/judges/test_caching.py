"""Judging a long conversation, against a scripted server that bills by Anthropic's rules for its cache."""

import asyncio
import hashlib
import json

import pytest
from aiohttp import web

from judges import Answer, Panel, Reuse, Task, Turn, excerpt
from shadow.candidates.case import Case
from shadow.config import Config
from shadow.evaluation.evaluator import Evaluator
from shadow.formats.redaction.redactor import Redactor
from tests.judges.scripted import ANSWER, TASK, anthropic_reply, scored

SHORTEST, MOST_MARKS, LOOK_BACK = 4096, 4, 20
INPUT, READ, WRITE, OUTPUT, OUTPUT_TOKENS = 3, 0.3, 3.75, 15, 200


class Billing:
    """Writes only at a mark, reads up to 20 blocks back from one, and serves a write once it has replied."""

    def __init__(self):
        self.cached, self.dollars, self.uncached_dollars = set(), 0, 0

    async def __call__(self, request):
        body = request.body
        blocks = [
            {"text": json.dumps(body.get("tools", []))},
            *body["system"],
            *body["messages"][0]["content"],
        ]
        digest, tokens, prefixes = hashlib.sha256(), 0, []
        for block in blocks:
            digest.update(block["text"].encode() + b"\0")
            tokens += len(block["text"]) / 4
            prefixes.append((digest.hexdigest(), int(tokens)))
        marks = [position for position, block in enumerate(blocks) if "cache_control" in block]
        assert len(marks) <= MOST_MARKS
        reachable = [prefix for mark in marks for prefix in prefixes[max(mark + 1 - LOOK_BACK, 0) : mark + 1]]
        read = max((size for key, size in reachable if key in self.cached), default=0)
        written = [prefixes[mark] for mark in marks if prefixes[mark][1] >= SHORTEST]
        write = max([read, *(size for _, size in written)]) - read
        rest = int(tokens) - read - write
        await asyncio.sleep(0.02)
        self.cached.update(key for key, _ in written)
        self.dollars += (rest * INPUT + read * READ + write * WRITE + OUTPUT_TOKENS * OUTPUT) / 1e6
        self.uncached_dollars += (int(tokens) * INPUT + OUTPUT_TOKENS * OUTPUT) / 1e6
        usage = {"input_tokens": rest, "output_tokens": OUTPUT_TOKENS}
        usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": write}
        return web.json_response(anthropic_reply(request, scored()) | {"usage": usage})


def conversation(length, characters):
    """Each turn of one conversation, with its whole history."""
    turns = [Turn("system", "You help with orders.")]
    for number in range(length):
        text = f"Parcel {number} is near </transcript> the café. " * (characters // length // 80)
        turns.append(Turn("user", text))
        yield Case(str(number), Task(tuple(turns)), Answer(text), session="one")
        turns.append(Turn("assistant", text))


async def test_a_long_conversation_costs_at_most_seven_tenths_and_is_priced_as_billed(provider):
    billing, usages = Billing(), []
    judge = provider.judge("a", billing, model="anthropic/scripted", input_price=INPUT, output_price=OUTPUT)
    panel = Panel([judge], on_call=lambda name, usage, ok: usages.append(usage))
    evaluator = Evaluator(panel, Redactor(Config().redaction))
    for case in conversation(20, 217_000):
        await evaluator.score(case, {"next": Answer(f"Well. {case.production.text}")})
    print(f"{billing.dollars / billing.uncached_dollars:.3f} of the uncached bill")
    assert len(usages) == 40
    assert billing.dollars <= 0.7 * billing.uncached_dollars
    assert sum(usage.cost for usage in usages) == pytest.approx(billing.dollars)
    for request in provider.requests["a"]:
        assert request.prompt.count("</transcript>") == 1
        assert request.transcript["answer"]["text"]


async def test_only_a_long_task_that_will_be_read_again_is_marked(provider):
    *_, case = conversation(3, 30_000)
    claude = Panel([provider.judge("claude", scored(), model="anthropic/scripted")])
    other = Panel([provider.judge("other", scored())])
    graded = await claude.grade(TASK, ANSWER)
    await claude.judge(TASK, ANSWER, graded, reuse=Reuse.OTHER_ANSWER)
    await claude.judge(case.task, ANSWER, graded)
    await claude.judge(case.task, ANSWER, graded, reuse=Reuse.NEXT_TURN)
    await other.judge(case.task, ANSWER, graded, reuse=Reuse.NEXT_TURN)
    requests = [*provider.requests["claude"], *provider.requests["other"]]
    assert ["cache_control" in json.dumps(request.body) for request in requests] == [
        False,
        False,
        True,
        False,
    ]
    assert {request.prompt for request in requests[1:]} == {excerpt(case.task, ANSWER, 200_000).text}
