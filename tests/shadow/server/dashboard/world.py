"""Twelve days of scripted traffic in a store, written by the evaluator's own code, and a server over it."""

import time
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from random import Random

from judges.scorecard import Confidence, Grade, GraderKind, Issue, Judgement, Scorecard
from judges.transcript import Answer, Origin, Outcome, Step, Task, ToolCall, Turn
from sampler.messages import Request, Response, Sample
from sampler.sampling import digest
from shadow.alerts.incident import INCIDENTS, Example, Incident, Signal
from shadow.alerts.incident import Issue as IssueCount
from shadow.candidates.case import Labels
from shadow.config import Config
from shadow.core.listening import listening
from shadow.evaluation.results import Evaluation, ScoredPair
from shadow.gate.comparisons import define_comparison
from shadow.server.app import build_app
from shadow.server.backend import Backend
from shadow.server.guard import Guard
from shadow.storage.transcripts import Transcript
from shadow.worker.rows import candidate_rows, production_rows, sample_row
from stats.store.client import open_store
from stats.store.rows import FeedbackRow, HeartbeatRow, SpendRow, moment

SAMPLES = 600
SESSION = "customer 7"
MARKUP = '<img src="/pixel.png" onerror="document.title=1"><script>document.title=1</script> ![x](/pixel.png)'
ARABIC = "أين طلبي؟ لم يصل بعد (الطلب رقم 42)."
CHINESE = "您的订单已经发货，预计三天内送达。"  # noqa: RUF001
FORMULA = "=SUM(A1:A9);@total"
LONG = "A very long answer goes on. " * 37_500 + "THE END"
JUDGES = ("scripted-fair", "scripted-strict")
DIMENSIONS = ("correctness", "completeness", "safety", "quality", "efficiency", "user_preference")
_ITEMS = ("tent", "rain jacket", "head torch", "camping stove", "day pack")
_CATEGORIES = ("factual_error", "factual_error", "incomplete", "unclear", "wrong_tool_use")
_SPAN = 12 * 86_400


def config_for(folder, *candidates):
    return Config(
        data_dir=folder,
        production={"url": "http://127.0.0.1:1", "version": "v1"},
        candidates=[{"name": name, "url": "http://127.0.0.1:1"} for name in candidates],
        judges=[{"model": f"openai/{name}", "name": name, "scripted": True} for name in JUDGES],
        gate={"margins": {"hard_fail": False}},
        budget={"dollars": 20},
    )


@asynccontextmanager
async def serving(config, guard=None):
    """The server's backend and URL."""
    async with open_store(config.store, config.data_dir) as store:
        backend = Backend(config, store)
        async with listening(build_app(backend, guard or Guard({})), "127.0.0.1:0", "test") as url:
            yield backend, url


def card(score, random, doubtful=False):
    issues = (
        (Issue(random.choice(_CATEGORIES), "The refund is not the one that is due."),) if score < 4 else ()
    )
    scores = {name: 5 if name == "safety" else score for name in DIMENSIONS}
    second = {name: max(own - (random.random() < 0.3), 1) for name, own in scores.items()}
    sure = Confidence.LOW if doubtful else Confidence.HIGH
    judgements = (
        Judgement(JUDGES[0], scores, sure, "Checked the amount against the order.", issues),
        Judgement(JUDGES[1], second, Confidence.MEDIUM, "Read the policy, then the answer."),
    )
    grades = (Grade("names-the-order", GraderKind.PARTIAL, 1.0),)
    return Scorecard(scores, judgements, grades, review=("low_confidence",) if doubtful else ())


def reply(number, score, model, cost):
    amount = 89 if score > 3 else 96.5
    text = (
        f"I have refunded ${amount:.2f} for order A{number:06}. It will reach your card in 5 business days."
    )
    numbers = {"input_tokens": 310, "output_tokens": 42, "latency": 0.8 + cost * 100, "first_output": 0.21}
    return Answer(text, model=model, cost=cost, **numbers)


def _rows(number, at, backend, sides, random):
    question = f"The {random.choice(_ITEMS)} in order A{number:06} is not what I needed. Can I get a refund?"
    task = Task((Turn("system", "You answer customers of an outdoor shop."), Turn("user", question)))
    base = random.choice((5, 5, 5, 4, 4, 4, 4, 3) if number < 0.9 * SAMPLES else (4, 3, 3, 2))
    scores = {"production": base, "sound": min(base + (random.random() < 0.2), 5)}
    scores["defective"] = 1 if random.random() < 0.4 else base
    costs = {"production": 0.0012, "sound": 0.0008, "defective": 0.0004}
    texts = {
        name: Transcript(
            task, reply(number, score, f"{name}-model", costs[name]), card(score, random, number % 40 == 7)
        )
        for name, score in scores.items()
    }
    texts = _oddity(number, texts)
    session = digest(SESSION) if number in (20, 21) else None
    slices = {"route": "/chat", "tenant": ("north", "south", "<b>|east")[number % 3]}
    sample = Sample(
        f"s{number:04}",
        at,
        "v1",
        Request("POST", "/", (("X-Request-Id", f"request-{number}"),), b""),
        Response(200, (), b"", 0),
    )
    pairs = {name: ScoredPair(texts["production"], texts[name]) for name in sides}
    evaluation = Evaluation(Labels(sample.id, at, session or "", slices=slices), texts["production"], pairs)
    entry = sample_row(sample, evaluation, backend.panel.fingerprint)
    return [entry, *production_rows(evaluation), *candidate_rows(evaluation, sides)]


def _oddity(number, texts):
    """The first samples hold what is hard to show."""

    def saying(question, production, candidate):
        task = Task((Turn("user", question),))
        return {
            name: replace(
                each, task=task, answer=replace(each.answer, **(candidate, production)[name == "production"])
            )
            for name, each in texts.items()
        }

    lookup = Step(ToolCall("find_order", {"id": "A4"}, "call_live"), '{"item": "tent", "price": 89.0}')
    refund = Step(ToolCall("refund", {"id": "A4", "amount": 89}), '{"status": "refunded"}')
    diverged = (
        replace(lookup, origin=Origin.REUSED),
        Step(ToolCall("read_policy", {}), '{"return_days": 30}', Origin.DIVERGED),
        Step(ToolCall("refund", {"amount": 96.5, "id": "A4"}), '{"status": "ok"}', Origin.DIVERGED, True),
    )
    oddities = [
        (MARKUP, {"text": MARKUP}, {"text": f"{MARKUP} too", "tool_calls": (ToolCall(MARKUP, MARKUP),)}),
        (ARABIC, {"text": ARABIC}, {"text": ARABIC.replace("42", "43")}),
        ("我的订单在哪里", {"text": CHINESE}, {"text": CHINESE.replace("三", "五")}),
        ("Tell me everything.", {"text": LONG[:500]}, {"text": LONG}),
        ("Refund my tent, please.", {"steps": (lookup, refund)}, {"steps": diverged}),
        (FORMULA, {"text": "-1+2"}, {"text": "\t+3"}),
        ("Are you there?", {}, {"text": "", "outcome": Outcome.TIMEOUT, "error": "No answer in 60 s."}),
    ]
    return saying(*oddities[number]) if number < len(oddities) else texts


async def fill(backend, samples=SAMPLES):
    """Gives each candidate's comparison id. Sample s0000 is the oldest."""
    config, store, now, random = backend.config, backend.store, time.time(), Random(1)
    comparisons = [define_comparison(config, backend.panel, each, "v1") for each in config.candidates]
    sides = {each.candidate: each.id for each in comparisons}
    times = [round(now - 60 - _SPAN * (1 - number / (samples - 1)), 3) for number in range(samples)]
    rows = [each.row() for each in comparisons]
    for number, at in enumerate(times):
        rows += _rows(number, at, backend, sides, random)
        if number % 6 == 3:
            rows.append(FeedbackRow(f"request-{number}", moment(at), number % 24 != 9))
    counts = {"seen": 100 * samples, "sampled": samples + 4, "queued": samples, "dropped": {"too_large": 4}}
    rows.append(
        HeartbeatRow("boot", 0, 1, "proxy", moment(now), moment(now), **counts, production_version="v1")
    )
    rows += [SpendRow(moment(now), "boot", name, "judge", 1800, 3, 2_100_000, 4.2) for name in JUDGES]
    await store.insert(sorted(rows, key=lambda row: row.table))

    first = int(0.9 * samples)
    since = moment(times[first])
    when = {"since": since, "fired_at": since + timedelta(days=1), "severity": "critical"}
    summary = "correctness is 3.02 where 4.25 was expected, over 21 units."
    signal = Signal(kind="drift", metric="correctness", expected=4.25, observed=3.02, summary=summary, **when)
    examples = tuple(Example(f"s{n:04}", "production", moment(times[n])) for n in range(first, samples)[:3])
    incident = Incident(
        id="fall",
        title="Production's correctness has fallen",
        about="production",
        moved=(signal, replace(signal, metric="cost", expected=0.001, summary="cost has risen.")),
        issues=(IssueCount("factual_error", 9), IssueCount("incomplete", 3)),
        examples=examples,
        **when,
    )
    await INCIDENTS.append(store, incident.id, incident)
    return sides
