"""Searches for a better prompt with GEPA, on the training and validation examples alone."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Protocol

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from judges import Answer, Outcome
from shadow.core.skips import Skip
from shadow.evaluation.batch import CONCURRENCY, for_each, judges_explained
from shadow.improve.allowance import MINIBATCH, OutOfBudget
from shadow.improve.examples import Example
from shadow.improve.objective import Attempt, merit
from shadow.improve.proposals import Lesson, proposal_in, request_for
from shadow.improve.screening import Screen
from shadow.storage.transcripts import Transcript

_COMPONENT = "system_prompt"
_MOST_REJECTED_IN_A_ROW = 10
# What an example scores if it could not be scored, now or before.
_NEUTRAL = 0.5


class Scorer(Protocol):
    async def attempts(self, example: Example, prompts: Sequence[str]) -> list[Attempt]:
        """Returns a fresh, redacted and scored answer under each prompt. Raises OutOfBudget or UserError."""


@dataclass(frozen=True, slots=True)
class Goal:
    seed: str
    max_length: int
    focus: str | None = None


@dataclass(frozen=True, slots=True)
class Best:
    """The prompt that leads on the validation examples. Its merit is the best of many, and so too high."""

    prompt: str
    merit: float


class Search:
    """One search, which is also GEPA's adapter. GEPA blocks, so each batch runs on `runner` in its turn.

    `on_best` is told of the seed's merit, and then of each prompt that takes the lead.
    """

    def __init__(
        self,
        goal: Goal,
        training: Sequence[Example],
        validation: Sequence[Example],
        scorer: Scorer,
        propose: Callable[[str], Coroutine[None, None, Answer | Skip]],
        runner: asyncio.Runner,
        on_best: Callable[[Best], None] = lambda _: None,
    ) -> None:
        self.best: Best | None = None
        self.proposals = 0
        self.rejections: Counter[str] = Counter()
        self._goal, self._training, self._validation = goal, training, validation
        self._scorer, self._propose, self._runner, self._on_best = scorer, propose, runner, on_best
        tasks = [example.case.task for example in (*training, *validation)]
        self._screen = Screen(goal.seed, tasks, goal.max_length)
        self._last_merits: dict[str, float] = {}
        self._rejected_in_a_row: list[str] = []
        self._failure: Exception | None = None

    def run(self) -> None:
        """Searches until the budget is spent, or nothing more can be gained. Raises UserError."""
        with suppress(OutOfBudget), judges_explained():
            optimize(
                {_COMPONENT: self._goal.seed},
                list(self._training),
                list(self._validation),
                adapter=self,  # type: ignore[arg-type]
                reflection_minibatch_size=MINIBATCH,
                stop_callbacks=self._is_over,
                logger=self,
                track_best_outputs=False,
            )
            if self._failure:
                raise self._failure

    def evaluate(
        self, batch: list[Example], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[tuple[Example, Attempt], None]:
        prompt = candidate[_COMPONENT]
        attempts = self._runner.run(self._attempts(batch, prompt))
        merits = [self._merit(example, attempt) for example, attempt in attempts]
        is_validation = any(batch[0] is example for example in self._validation)
        if is_validation and self._takes_the_lead(fmean(merits)):
            self.best = Best(prompt, fmean(merits))
            self._on_best(self.best)
        return EvaluationBatch([None] * len(batch), merits, attempts)

    def make_reflective_dataset(
        self,
        candidate: dict[str, str],
        eval_batch: EvaluationBatch[tuple[Example, Attempt], None],
        components_to_update: list[str],
    ) -> dict[str, list[dict[str, Lesson]]]:
        records = []
        for example, attempt in eval_batch.trajectories or ():
            value = merit(attempt, self._goal.focus)
            if isinstance(attempt, Transcript) and value is not None:
                records.append({"lesson": Lesson.of(example, attempt, value)})
                self._screen.add([attempt.answer.text, *example.feedback.notes])
        return {_COMPONENT: records}

    def propose_new_texts(
        self,
        candidate: dict[str, str],
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> dict[str, str]:
        """Returns the new prompt, or nothing, which makes GEPA go on to other examples."""
        lessons = [record["lesson"] for record in reflective_dataset[_COMPONENT]]
        if not lessons:
            return {}
        goal, parent = self._goal, candidate[_COMPONENT]
        last_rejection = self._rejected_in_a_row[-1] if self._rejected_in_a_row else ""
        request = request_for(parent, lessons, goal.focus, goal.max_length, last_rejection)
        try:
            reply = self._runner.run(self._propose(request))
        except Exception as error:  # GEPA would log it and go on
            self._failure = error
            return {}
        self.proposals += 1
        if isinstance(reply, Skip) or reply.outcome.failed:
            return self._reject("it never arrived")
        proposal = proposal_in(reply.text)
        if reply.outcome is Outcome.TRUNCATED:
            return self._reject("it was cut off")
        if proposal in (parent.strip(), goal.seed.strip()):
            return self._reject("it changed nothing")
        if objection := self._screen.objection(proposal):
            return self._reject(objection)
        self._rejected_in_a_row.clear()
        return {_COMPONENT: proposal}

    @property
    def ending(self) -> str:
        """Says why the search ended, once it has."""
        if self._is_perfect():
            return "no prompt could score higher"
        return "too many were rejected in a row" if self._is_stuck() else "its share of the budget is spent"

    def log(self, message: str) -> None:
        """Drops GEPA's log, which quotes every proposal."""

    def _reject(self, reason: str) -> dict[str, str]:
        self.rejections[reason] += 1
        self._rejected_in_a_row.append(reason)
        return {}

    def _takes_the_lead(self, merit: float) -> bool:
        """Says whether a proposal is now the best. It has already beaten its parent on training examples.

        So it wins a tie with the seed, whose weakness may be too rare to be among the validation examples.
        """
        if self.best is None:
            return True
        return merit > self.best.merit or (merit == self.best.merit and self.best.prompt == self._goal.seed)

    def _is_over(self, gepa_state: object) -> bool:
        return self._is_perfect() or self._is_stuck() or bool(self._failure)

    def _is_perfect(self) -> bool:
        """Says whether the best prompt is flawless. The seed must show that on the training examples too."""
        if self.best is None or self.best.merit < 1:
            return False
        if self.best.prompt != self._goal.seed:
            return True
        return all(self._last_merits.get(example.case.id) == 1 for example in self._training)

    def _is_stuck(self) -> bool:
        return len(self._rejected_in_a_row) >= _MOST_REJECTED_IN_A_ROW

    async def _attempts(self, batch: Sequence[Example], prompt: str) -> list[tuple[Example, Attempt]]:
        attempts: dict[str, Attempt] = {}

        async def attempt(example: Example) -> None:
            (attempts[example.case.id],) = await self._scorer.attempts(example, [prompt])

        await for_each(batch, attempt, CONCURRENCY)
        return [(example, attempts[example.case.id]) for example in batch]

    def _merit(self, example: Example, attempt: Attempt) -> float:
        """Returns an attempt's merit. An outage or an abstention leaves an example's merit as it was."""
        value = merit(attempt, self._goal.focus)
        if value is not None:
            self._last_merits[example.case.id] = value
        return self._last_merits.get(example.case.id, _NEUTRAL)
