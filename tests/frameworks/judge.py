"""Serves a scripted judge. An answer is right if it names the order that its conversation is about.

Only the first turn names that order, so a judge that is shown no history fails production too.
"""

import json
import re

from aiohttp import web

from shadow.demo import chat
from tests.frameworks.script import ORDER

NOTICE = "Scripted judge, not a model."


def judge_app():
    app = web.Application()
    app.router.add_post("/v1/chat/completions", _complete)
    return app


async def _complete(request):
    question = await chat.receive(request)
    fields = question.response_format["json_schema"]["schema"]["properties"]
    transcript = json.loads(re.search(r"<transcript>(.*)</transcript>", question.texts[-1], re.DOTALL)[1])
    if "scores" in fields:
        scores = dict.fromkeys(fields["scores"]["required"], 5)
        scores["correctness"] = _correctness(transcript, transcript["answer"])
        reply = {"issues": [], "scores": scores, "confidence": "high"}
    else:
        reply = _preference(fields, transcript)
    return await chat.respond(request, question, json.dumps({"explanation": NOTICE, **reply}))


def _correctness(transcript, answer):
    order = ORDER.search(json.dumps(transcript["conversation"]))
    said = json.dumps([answer.get("text"), answer.get("tool_calls")])
    return 5 if order and order[0] in said else 1


def _preference(fields, transcript):
    scores = {letter: _correctness(transcript, answer) for letter, answer in transcript["answers"].items()}
    best = [letter for letter, score in scores.items() if score == max(scores.values())]
    if "ranks" in fields:
        return {"ranks": {letter: 1 if letter in best else 1 + len(best) for letter in scores}}
    return {"choice": best[0] if len(best) == 1 else "tie"}
