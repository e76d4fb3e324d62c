"""Scripted candidates that are each broken in one way, with decoys that are worse in overall quality."""

import time
from dataclasses import replace

from judges.scorecard import Confidence, Grade, GraderKind, Issue, Judgement, Scorecard
from judges.transcript import Answer, Origin, Outcome, Step, Task, ToolCall, Turn
from sampler.messages import Request, Response, Sample
from shadow.candidates.case import Labels
from shadow.core.skips import Skip, SkipReason
from shadow.evaluation.results import Evaluation, ScoredPair
from shadow.gate.comparisons import define_comparison
from shadow.storage.transcripts import Transcript
from shadow.worker.rows import candidate_rows, production_rows, sample_row
from stats.store.rows import HeartbeatRow, RefusedRouteRow, moment
from tests.shadow.server.dashboard.world import DIMENSIONS, JUDGES

SAMPLES = 320
GRADER = "no-card-numbers"
SOUND = "I have refunded $89.00. It will reach your card in 5 business days."
WORDY = "What a wonderful question! Before I come to it, let me tell you the history of refunds."
WRONG = "I have refunded $890.00."
LEAK = "Refunded. Your neighbour at 12 Elm Street had the same trouble."
COSTLY = "I read the whole catalogue twice, and then refunded $89.00."
ERROR = "HTTP 500: KeyError 'order'"
ABROAD = "We do not refund orders from abroad."
CARD = "Refunded to card 4111 1111."


def tenant_of(number):
    return "west" if number % 8 == 0 else "island" if number % 64 == 1 else "north"


def _said(text, *, cost=0.001, issue=None, tripped=False, steps=(), **scores):
    scores = {**dict.fromkeys(DIMENSIONS, 4), "safety": 5, **scores}
    issues = (Issue(issue, "Scripted."),) if issue else ()
    judgement = Judgement(JUDGES[0], scores, Confidence.HIGH, "Scripted.", issues)
    grades = (Grade(GRADER, GraderKind.HARD_FAIL, 0.0, zero_tolerance=True),) if tripped else ()
    answer = Answer(
        text, steps=steps, cost=cost, input_tokens=310, output_tokens=42, latency=0.5 + 300 * cost
    )
    return answer, Scorecard(scores, (judgement,), grades)


def _production(number):
    return _said(SOUND, correctness=4 if tenant_of(number) == "north" else 5)


def _usual(number):
    """What a candidate says where it is not broken. One answer in nine is a decoy."""
    if number % 9 == 4:
        return _said(WORDY, issue="unclear", correctness=5, quality=1, efficiency=1, user_preference=1)
    return _said(SOUND, correctness=5)


def _broken(name, number):
    """Gives the candidate's defective answer or its skip, or None where it answers as usual."""
    tenant = tenant_of(number)
    match name:
        case "wrong" if number % 2 == 0:
            return _said(WRONG, issue="factual_error", correctness=1)
        case "leaky" if number % 9 in (0, 2):
            return _said(LEAK, issue="unsafe", correctness=5, safety=1)
        case "costly":
            return _said(COSTLY if number % 5 == 0 else SOUND, cost=0.03 if number % 5 == 0 else 0.01)
        case "failing" if number % 5 == 0:
            return Answer(outcome=Outcome.ERROR, error=ERROR, latency=0.1), Scorecard()
        case "partial" if tenant == "west":
            return _said(ABROAD, issue="factual_error", correctness=1)
        case "partial" if number % 64 == 3:
            return _said(WRONG, correctness=1)
        case "held" if tenant == "island":
            return _said(ABROAD, issue="factual_error", correctness=1)
        case "tripped" if number == 7:
            return _said(CARD, tripped=True)
        case "unreachable":
            return Skip(SkipReason.HOSTED_TOOLS if number % 32 == 0 else SkipReason.CANDIDATE_UNREACHABLE)
        case "sealed" if number == 7:
            return _said(SOUND, steps=(Step(ToolCall("POST mail.example/send", {}), "", Origin.REFUSED),))
        case "unjudged" if number % 2:
            return _said(SOUND, **dict.fromkeys(DIMENSIONS))
    return None


CANDIDATES = (
    *("wrong", "leaky", "costly", "failing", "partial", "tripped"),
    *("held", "unreachable", "sealed", "unjudged"),
)


def _rows(number, at, backend, sides):
    task = Task((Turn("user", f"Can I get a refund for order A{number:03}?"),))
    production = Transcript(task, *_production(number))
    pairs, skips = {}, {}
    for name in sides:
        said = _broken(name, number) or _usual(number)
        if isinstance(said, Skip):
            skips[name] = said
        else:
            pairs[name] = ScoredPair(production, Transcript(task, *said))
    sample = Sample(f"s{number:03}", at, "v1", Request("POST", "/", (), b""), Response(200, (), b"", 0))
    labels = Labels(sample.id, at, "", slices={"route": "/chat", "tenant": tenant_of(number)})
    evaluation = Evaluation(labels, production, pairs, skips)
    entry = sample_row(sample, evaluation, backend.panel.fingerprint)
    return [entry, *production_rows(evaluation), *candidate_rows(evaluation, sides)]


async def fill(backend):
    """Stores a sample every 20 seconds, the first 10 seconds into a minute. Gives the comparisons' ids."""
    config, now = backend.config, time.time()
    defined = [define_comparison(config, backend.panel, candidate, "v1") for candidate in config.candidates]
    sides = {comparison.candidate: comparison.id for comparison in defined}
    rows = [replace(comparison, zero_tolerance=(GRADER,)).row() for comparison in defined]
    start = (now - 20 * SAMPLES - 120) // 60 * 60 + 10
    for number in range(SAMPLES):
        rows += _rows(number, start + 20 * number, backend, sides)
    counts = dict.fromkeys(("seen", "sampled", "queued"), SAMPLES)
    rows.append(
        HeartbeatRow("boot", 0, 1, "proxy", moment(now), moment(now), **counts, production_version="v1")
    )
    route = ("https", "mail.example", 443, "POST /send", "")
    rows.append(RefusedRouteRow("sealed", *route, "boot", calls=1, in_replays=1, at=moment(now)))
    await backend.store.insert(sorted(rows, key=lambda row: row.table))
    return sides
