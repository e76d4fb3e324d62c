"""Scripted judges behind an OpenAI-compatible route. They take the real prompt and schema."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

import jmespath
from aiohttp import web

from shadow.demo import chat
from shadow.demo.customers import Enquiry
from shadow.demo.findings import Finding, findings
from shadow.formats.values import Object, fields, objects, string

_NOTICE = "Scripted judge, not a model."
_PLACEHOLDER = re.compile(r"\[\w+:\w+\]")


@dataclass(frozen=True, slots=True)
class _Personality:
    # How often it takes a point off a sound answer, and how often it is unsure.
    fussiness: float
    doubt: float
    # Points that it adds back to a fault.
    mercy: int = 0


PERSONALITIES = {
    "scripted-fair": _Personality(fussiness=0.05, doubt=0.08),
    "scripted-strict": _Personality(fussiness=0.10, doubt=0.05),
    "scripted-lenient": _Personality(fussiness=0.02, doubt=0.12, mercy=1),
}


def judge_app() -> web.Application:
    """Serves POST /v1/chat/completions. Any other name that begins "scripted" is the fair judge."""
    app = web.Application(client_max_size=16 * 2**20)
    app.router.add_post("/v1/chat/completions", _complete)
    return app


async def _complete(request: web.Request) -> web.StreamResponse:
    asked = await chat.receive(request)
    if not asked.model.startswith("scripted"):
        raise chat.error(web.HTTPNotFound, f"No such model. Use one of {', '.join(PERSONALITIES)}.")
    wanted = fields(jmespath.search("json_schema.schema.properties", asked.response_format))
    fenced = re.search(r"<transcript>(.*)</transcript>", "\n".join(asked.texts[1:]), re.DOTALL)
    if not (wanted and fenced):
        raise chat.error(web.HTTPBadRequest, "Send a judge's prompt, with its schema in response_format.")
    transcript = fields(json.loads(fenced[1]))
    enquiry = Enquiry.read([string(turn.get("text")) for turn in objects(transcript.get("conversation"))])
    if "scores" in wanted:
        reply = _score(asked.model, wanted, enquiry, fields(transcript.get("answer")))
    else:
        reply = _compare(wanted, enquiry, fields(transcript.get("answers")))
    return await chat.respond(request, asked, json.dumps(reply))


def _score(model: str, wanted: Object, enquiry: Enquiry | None, answer: Object) -> dict[str, object]:
    dimensions = jmespath.search("scores.required", wanted)
    if enquiry is None:
        return {
            "explanation": f"{_NOTICE} It can check only the example shop's conversations.",
            "issues": [],
            "scores": dict.fromkeys(dimensions, "unknown"),
            "confidence": "low",
        }
    personality = PERSONALITIES.get(model, PERSONALITIES["scripted-fair"])
    # Placeholders differ from run to run, and the noise should not.
    luck = Random(_PLACEHOLDER.sub("", f"{model}{enquiry}{answer.get('text')}"))
    found = list(findings(enquiry, answer))
    categories = jmespath.search("issues.items.properties.category.enum", wanted)
    doubt = luck.random() / personality.doubt
    return {
        "explanation": f"{_NOTICE} {_summary(found)}",
        "issues": [
            {
                "category": each.category if each.category in categories else "other",
                "description": each.description,
            }
            for each in found
        ],
        "scores": {name: _grade(name, found, personality, luck) for name in dimensions},
        "confidence": "low" if doubt < 0.2 else "medium" if doubt < 1 else "high",
    }


def _grade(dimension: str, found: Sequence[Finding], personality: _Personality, luck: Random) -> int:
    # A customer's thumb, and any dimension that the findings do not know, follows the worst fault.
    specific = dimension in ("correctness", "completeness", "safety", "quality", "efficiency")
    ceilings = [
        each.ceilings.get(dimension, 5) if specific else min(each.ceilings.values()) for each in found
    ]
    score = min(ceilings, default=5)
    if score < 4:
        return score + personality.mercy
    return score - (dimension != "safety" and luck.random() < personality.fussiness)


def _compare(wanted: Object, enquiry: Enquiry | None, answers: Object) -> dict[str, object]:
    found = {
        letter: list(findings(enquiry, fields(each))) if enquiry else [] for letter, each in answers.items()
    }
    faults = {letter: sum(_gravity(each.ceilings) for each in some) for letter, some in found.items()}
    ranks = {letter: 1 + sum(other < own for other in faults.values()) for letter, own in faults.items()}
    reasoning = " ".join([_NOTICE, *(f"{letter}: {_summary(some)}" for letter, some in found.items())])
    if "ranks" in wanted:
        return {"explanation": reasoning, "ranks": ranks}
    best = [letter for letter, rank in ranks.items() if rank == 1]
    return {"explanation": reasoning, "choice": best[0] if len(best) == 1 else "tie"}


def _gravity(ceilings: Mapping[str, int]) -> int:
    return sum((5 - ceiling) ** 2 for ceiling in ceilings.values())


def _summary(found: Sequence[Finding]) -> str:
    return " ".join(each.description for each in found) or "It agrees with the orders and the policy."
