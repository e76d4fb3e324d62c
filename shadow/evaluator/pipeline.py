"""One sample's way from the queue to its result: read, replay, redact, judge."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial

import structlog

from judges import JudgesUnavailable
from judges.scorecard import Usage
from judges.transcript import Answer, Task
from sampler.messages import Sample
from shadow import envelope
from shadow.comparison import Comparison, define
from shadow.config import Config
from shadow.evaluator import slices, telemetry
from shadow.evaluator.budget import Budget
from shadow.evaluator.outages import WaitingRoom
from shadow.evaluator.replay import Candidate, Skipped
from shadow.evaluator.results import Result
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader, Unreadable
from shadow.redaction.redactor import Redactor
from shadow.tools.recording import Recording
from shadow.tools.replays import Replays, play
from shadow.transcripts import Transcript
from stats.store.rows import EnvelopeRow, moment

log = structlog.get_logger()

_RETRY_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Answers:
    """What each side said, by candidate name, before anything is redacted."""

    task: Task
    production: Answer
    candidates: Mapping[str, Answer]
    skipped: Mapping[str, str]


class Pipeline:
    """The stages under one config. A reload builds another."""

    def __init__(self, config: Config, budget: Budget, replays: Replays | None = None) -> None:
        self.config = config
        self._replays = replays
        self.panel = config.build_panel(on_call=partial(budget.charge, "judge"))
        self._waiting = WaitingRoom(JudgesUnavailable, _RETRY_SECONDS)
        self._budget = budget
        self._reader = Reader(config.formats)
        self._prices = Prices(config.prices)
        self._redactor = Redactor(config.redaction)
        self._candidates = {settings.name: Candidate(settings) for settings in config.candidates}
        self._comparisons: dict[str, dict[str, Comparison]] = {}

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for candidate in self._candidates.values():
                await stack.enter_async_context(candidate)
            yield

    def comparisons(self, production_version: str) -> Mapping[str, Comparison]:
        """By candidate name."""
        if production_version not in self._comparisons:
            self._comparisons[production_version] = {
                candidate.name: define(self.config, self.panel, candidate, production_version)
                for candidate in self.config.candidates
            }
        return self._comparisons[production_version]

    def give_up(self, sample: Sample, reason: str) -> Result:
        comparisons = [comparison.id for comparison in self.comparisons(sample.production_version).values()]
        return Result.nothing(sample, self.panel.fingerprint, comparisons, reason)

    async def replay(self, sample: Sample, recording: Recording) -> Answers:
        """Raises Unreadable, before any candidate is called, when the sample itself cannot be read."""
        task, production = await asyncio.to_thread(self._read, sample, recording)
        outcomes = await asyncio.gather(
            *(self._ask(name, sample, task, recording) for name in self._candidates)
        )
        replies = dict(zip(self._candidates, outcomes, strict=True))
        candidates = {name: reply for name, reply in replies.items() if isinstance(reply, Answer)}
        skipped = {name: reply for name, reply in replies.items() if isinstance(reply, str)}
        if candidates:
            telemetry.STAGES.labels("replayed").inc()
        return Answers(task, production, candidates, skipped)

    async def judge(self, sample: Sample, answers: Answers) -> Result:
        """Waits for as long as all judges are down."""
        answers, labels, kept = await asyncio.to_thread(self._redact, sample, answers)
        task, sides = answers.task, list(answers.candidates.values())
        production, *candidates = await asyncio.gather(
            self._score(sample, task, answers.production, None),
            *(self._score(sample, task, answer, answers.production) for answer in sides),
        )
        wins = await self._compare(sample, task, [answers.production, *sides])
        telemetry.STAGES.labels("judged").inc()

        comparisons = self.comparisons(sample.production_version)
        answered = [comparisons[name].id for name in answers.candidates]
        return Result(
            sample,
            self.panel.fingerprint,
            production,
            candidates=dict(zip(answered, candidates, strict=True)),
            skipped={comparisons[name].id: reason for name, reason in answers.skipped.items()},
            wins={side: win for side, win in zip(answered, wins, strict=False) if win is not None},
            slices=labels,
            keys=slices.feedback_keys(sample, production.answer),
            envelope=kept,
            dropped="" if answered else next(iter(answers.skipped.values()), ""),
        )

    def _read(self, sample: Sample, recording: Recording) -> tuple[Task, Answer]:
        task = self._reader.task(sample.request)
        answer = self._priced(self._reader.answer(sample.request, sample.response), task)
        return task, replace(answer, steps=tuple(entry.step for entry in recording))

    def _priced(self, answer: Answer, task: Task) -> Answer:
        return replace(answer, cost=self._prices.cost(answer, task))

    async def _ask(self, name: str, sample: Sample, task: Task, recording: Recording) -> Answer | str:
        """A candidate's answer, which may be an error, or the reason why there is none."""
        candidate = self._candidates[name]
        try:
            response, steps = await play(self._replays, recording, partial(candidate.replay, sample), sample)
            answer = await asyncio.to_thread(self._reader.answer, sample.request, response)
        except (Skipped, Unreadable) as skip:
            reason = skip.reason if isinstance(skip, Skipped) else f"candidate_{skip.reason}"
            log.warning("candidate_skipped", candidate=name, reason=reason, error=str(skip))
            return reason
        answer = self._priced(answer, replace(task, model=candidate.settings.model or task.model))
        # An agent that reports no usage is not free: reckon four bytes to the token.
        reported = (answer.input_tokens or 0) + (answer.output_tokens or 0)
        tokens = reported or (len(sample.request.body) + len(answer.text)) // 4
        self._budget.charge("candidate", name, Usage(1, tokens, answer.cost), not answer.outcome.failed)
        return replace(answer, steps=steps)

    def _redact(self, sample: Sample, answers: Answers) -> tuple[Answers, dict[str, str], EnvelopeRow]:
        """The one point past which no raw text travels."""
        redaction = self._redactor.begin()
        redacted = replace(
            answers,
            task=redaction.task(answers.task),
            production=redaction.answer(answers.production),
            candidates={name: redaction.answer(answer) for name, answer in answers.candidates.items()},
        )
        labels = slices.slices(sample, answers.task, answers.production, self.config.gate, redaction)
        kept = envelope.keep(sample.request, self.config.formats, redaction)
        return (
            redacted,
            labels,
            kept.row(moment(sample.captured_at), sample.id, self.config.store.transcript_days),
        )

    async def _score(
        self, sample: Sample, task: Task, answer: Answer, reference: Answer | None
    ) -> Transcript:
        score = partial(self.panel.score, task, answer, key=sample.id, reference=reference)
        return Transcript(task, answer, await self._waiting.outlast(score))

    async def _compare(self, sample: Sample, task: Task, answers: list[Answer]) -> tuple[float | None, ...]:
        if len(answers) < 2:
            return ()
        preference = await self._waiting.outlast(partial(self.panel.compare, task, answers, key=sample.id))
        return preference.wins if preference else ()
