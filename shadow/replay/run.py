"""Replays cases to a candidate, scores both sides with today's panel, and asks the gate."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from statistics import pstdev

from judges import JudgesUnavailable
from judges.transcript import Answer, Origin
from sampler.messages import Response, Sample
from shadow.config import Config
from shadow.errors import UserError
from shadow.evaluator.replay import CHOSEN_SKIPS, Candidate, Skipped
from shadow.evaluator.settings import CandidateSettings
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader, Unreadable
from shadow.metrics import measure
from shadow.recorded import Recorded, as_pairs
from shadow.redaction.redactor import Redactor
from shadow.replay.cases import Case
from shadow.tools import offline, recording
from shadow.tools.replays import play
from shadow.tools.tally import Steps, Tally
from stats.gate import decide
from stats.reasons import counted
from stats.store.series import DESCRIPTIVE
from stats.verdict import Circumstances, Verdict

_SESSIONS_AT_ONCE = 8
# Production was timed on other machines, under other load.
_NOT_COMPARED = DESCRIPTIVE | {"latency"}
_SET_UP_FAULTS = ("candidate_unreachable", "candidate_setup")
# The least share of reused steps to trust, and the most that it may vary between samples.
_LEAST_REUSE, _MOST_SPREAD = 0.5, 0.3


@dataclass(frozen=True, slots=True, kw_only=True)
class Replayed(Verdict):
    steps: Steps | None


@dataclass(frozen=True, slots=True)
class _Done:
    case: Case
    candidate: Answer
    numbers: Recorded


class Run:
    def __init__(self, config: Config, candidate: CandidateSettings) -> None:
        if not (config.judges or config.graders):
            raise UserError("Nothing can score the answers. Add --judge MODEL, or judges to the config.")
        self._config = config
        self._panel = config.build_panel()
        self._candidate = Candidate(candidate)
        self._reader, self._prices = Reader(config.formats), Prices(config.prices)
        self._redactor = Redactor(config.redaction)
        self._done: list[_Done] = []
        self._missing: Counter[str] = Counter()
        self._trips = {grader.name: 0 for grader in config.graders if grader.zero_tolerance}

    async def verdict(self, cases: Sequence[Case], advance: Callable[[], None]) -> Replayed:
        """A session's turns go in order. Raises UserError."""
        sessions: dict[str, list[tuple[Case, Sample]]] = defaultdict(list)
        for case in cases:
            sample = Sample(case.id, 0, "", case.request(self._config), Response(200, (), b"", 0))
            sessions[case.session or case.id].append((case, sample))
        waiting = iter(sessions.values())

        async def work() -> None:
            for session in waiting:
                for case, sample in session:
                    await self._replay(case, sample)
                    advance()

        async with self._candidate, offline.listening(self._config) as self._replays:
            try:
                async with asyncio.TaskGroup() as tasks:
                    for _ in range(_SESSIONS_AT_ONCE):
                        tasks.create_task(work())
            except ExceptionGroup as group:
                raise group.exceptions[0] from None
        return self._decide()

    async def _replay(self, case: Case, sample: Sample) -> None:
        try:
            recorded = recording.from_steps(case.production.steps)
            response, steps = await play(self._replays, recorded, partial(self._candidate.replay, sample))
            answer = self._reader.answer(sample.request, response)
        except (Skipped, Unreadable) as skip:
            if skip.reason in _SET_UP_FAULTS:
                raise UserError(str(skip)) from None
            self._missing[skip.reason] += 1
            return
        task = replace(case.task, model=self._candidate.settings.model or case.task.model)
        answer = self._redactor.begin().answer(
            replace(answer, steps=steps, cost=self._prices.cost(answer, task))
        )
        try:
            before = await self._panel.score(case.task, case.production, key=case.id)
            after = await self._panel.score(case.task, answer, key=case.id, reference=case.production)
        except JudgesUnavailable as error:
            raise UserError(f"judges: {str(error).rstrip('.')}. `shadow check` tests each of them.") from None
        for grade in after.grades:
            if grade.grader in self._trips and grade.credit is not None and grade.credit < 1:
                self._trips[grade.grader] += 1
        production, candidate = (
            {name: value for name, value in metrics.items() if name not in _NOT_COMPARED}
            for metrics in (measure(case.production, before), measure(answer, after))
        )
        self._done.append(_Done(case, answer, Recorded(case.id, case.session, "", production, candidate)))

    def _decide(self) -> Replayed:
        done = sorted(self._done, key=lambda each: each.case.id)
        pairs, notes = as_pairs([each.numbers for each in done])
        circumstances = Circumstances(
            skips={reason: count for reason, count in self._missing.items() if reason in CHOSEN_SKIPS},
            lost={reason: count for reason, count in self._missing.items() if reason not in CHOSEN_SKIPS},
            zero_tolerance=self._trips,
            unordered=True,
        )
        verdict, tally = decide(pairs, self._config.gate, circumstances), _tally(done)
        warnings = [*verdict.warnings, *notes, *tally.warnings(), *_on_reuse(done, tally), *_on_inputs(done)]
        if any(judge.scripted for judge in self._config.judges):
            warnings.append("These scores come from scripted judges, not from models.")
        shared = {each.name: getattr(verdict, each.name) for each in fields(verdict)}
        return replace(Replayed(**shared, steps=tally.steps), warnings=tuple(warnings))


def _tally(done: Sequence[_Done]) -> Tally:
    origins = Counter(step.origin for each in done for step in each.candidate.steps)
    stand_ins = [sum(step.stand_in for step in each.candidate.steps) for each in done]
    return Tally(
        origins[Origin.REUSED],
        origins[Origin.RERUN],
        origins[Origin.DIVERGED],
        sum(stand_ins),
        pairs=len(done),
        pairs_with_stand_ins=sum(map(bool, stand_ins)),
        production_steps=sum(len(each.case.production.steps) for each in done),
    )


def _on_reuse(done: Sequence[_Done], tally: Tally) -> Iterator[str]:
    answers = (each.candidate.steps for each in done if each.candidate.steps)
    shares = [sum(step.origin is Origin.REUSED for step in steps) / len(steps) for steps in answers]
    advice = "The recordings say little about this candidate's own path, so confirm it on live traffic."
    if tally.reused < _LEAST_REUSE * tally.total:
        yield f"Only {tally.reused / tally.total:.0%} of steps were reused, too few to trust. {advice}"
    elif shares and (spread := pstdev(shares)) > _MOST_SPREAD:
        yield f"The share of reused steps is unsteady: it varies by {spread:.0%} between samples. {advice}"


def _on_inputs(done: Sequence[_Done]) -> Iterator[str]:
    changes = [each.case.changes for each in done]
    if redacted := sum(each[0] for each in changes):
        yield f"Redaction changed the inputs of {counted(redacted, 'sample')}: production saw real values."
    if left_out := sum(each[1] for each in changes):
        yield f"In {counted(left_out, 'sample')}, a placeholder took the place of an image or file."
    if any(each.case.envelope is None for each in done):
        yield "An export has no request options, such as temperature, so none were sent."
