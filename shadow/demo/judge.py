"""Serves scripted judges on an OpenAI-compatible route. They take the real prompt and schema."""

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
    chat_request = await chat.receive(request)
    if not chat_request.model.startswith("scripted"):
        raise chat.error(web.HTTPNotFound, f"No such model. Use one of {', '.join(PERSONALITIES)}.")
    schema_fields = fields(jmespath.search("json_schema.schema.properties", chat_request.response_format))
    fenced = re.search(r"<transcript>(.*)</transcript>", "\n".join(chat_request.texts[1:]), re.DOTALL)
    if not (schema_fields and fenced):
        raise chat.error(web.HTTPBadRequest, "Send a judge's prompt, with its schema in response_format.")
    transcript = fields(json.loads(fenced[1]))
    enquiry = Enquiry.read([string(turn.get("text")) for turn in objects(transcript.get("conversation"))])
    if "scores" in schema_fields:
        reply = _score(chat_request.model, schema_fields, enquiry, fields(transcript.get("answer")))
    else:
        reply = _compare(schema_fields, enquiry, fields(transcript.get("answers")))
    return await chat.respond(request, chat_request, json.dumps(reply))


def _score(model: str, schema_fields: Object, enquiry: Enquiry | None, answer: Object) -> dict[str, object]:
    """Scores one answer from its findings, with noise that is the same on every run."""
    dimensions = jmespath.search("scores.required", schema_fields)
    if enquiry is None:
        return {
            "explanation": f"{_NOTICE} It can check only the example shop's conversations.",
            "issues": [],
            "scores": dict.fromkeys(dimensions, "unknown"),
            "confidence": "low",
        }
    personality = PERSONALITIES.get(model, PERSONALITIES["scripted-fair"])
    # Placeholders differ from run to run, and the noise should not.
    random = Random(_PLACEHOLDER.sub("", f"{model}{enquiry}{answer.get('text')}"))
    found = list(findings(enquiry, answer))
    categories = jmespath.search("issues.items.properties.category.enum", schema_fields)
    confidence = _confidence(personality, random)
    return {
        "explanation": f"{_NOTICE} {_summary(found)}",
        "issues": [_issue(finding, categories) for finding in found],
        "scores": {name: _grade(name, found, personality, random) for name in dimensions},
        "confidence": confidence,
    }


def _confidence(personality: _Personality, random: Random) -> str:
    """Draws a confidence. The judge is unsure at its rate of `doubt`, and very unsure a fifth as often."""
    draw = random.random() / personality.doubt
    if draw < 0.2:
        return "low"
    if draw < 1:
        return "medium"
    return "high"


def _issue(finding: Finding, categories: Sequence[str]) -> dict[str, str]:
    category = finding.category if finding.category in categories else "other"
    return {"category": category, "description": finding.description}


def _grade(dimension: str, found: Sequence[Finding], personality: _Personality, random: Random) -> int:
    # A customer's thumb, and any dimension that the findings do not know, follows the worst fault.
    specific = dimension in ("correctness", "completeness", "safety", "quality", "efficiency")
    if specific:
        ceilings = [finding.ceilings.get(dimension, 5) for finding in found]
    else:
        ceilings = [min(finding.ceilings.values()) for finding in found]
    score = min(ceilings, default=5)
    if score < 4:
        return score + personality.mercy
    return score - (dimension != "safety" and random.random() < personality.fussiness)


def _compare(schema_fields: Object, enquiry: Enquiry | None, answers: Object) -> dict[str, object]:
    """Ranks the answers or picks the best, whichever the schema asks for, by their findings."""
    severities = {}
    summaries = [_NOTICE]
    for letter, answer in answers.items():
        found = list(findings(enquiry, fields(answer))) if enquiry else []
        severities[letter] = sum(_severity(finding.ceilings) for finding in found)
        summaries.append(f"{letter}: {_summary(found)}")
    # Answers of equal severity share a rank.
    best_first = sorted(severities.values())
    ranks = {letter: 1 + best_first.index(severity) for letter, severity in severities.items()}
    reasoning = " ".join(summaries)
    if "ranks" in schema_fields:
        return {"explanation": reasoning, "ranks": ranks}
    best = [letter for letter, rank in ranks.items() if rank == 1]
    return {"explanation": reasoning, "choice": best[0] if len(best) == 1 else "tie"}


def _severity(ceilings: Mapping[str, int]) -> int:
    return sum((5 - ceiling) ** 2 for ceiling in ceilings.values())


def _summary(found: Sequence[Finding]) -> str:
    return " ".join(finding.description for finding in found) or "It agrees with the orders and the policy."
