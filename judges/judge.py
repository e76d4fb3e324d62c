"""One judge: a model, the rubric, and the three questions that it can be asked."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import TypeVar

from judges import questions, voting
from judges.excerpts import Excerpt
from judges.models import BeforeCall, Model, OnCall, Reply
from judges.provider import Message
from judges.rubric import Rubric
from judges.scorecard import Choice, Issue, Judgement, Usage
from judges.settings import JudgeSettings

T = TypeVar("T")


class JudgesUnavailable(Exception):
    """Every judge is down. Nothing is wrong with the answer, so the caller should wait and try again."""


class Judge:
    """One model that scores, chooses between or ranks answers under a rubric.

    A provider's failure is never raised. It comes back as a `Reply` without a value.
    """

    def __init__(
        self,
        settings: JudgeSettings,
        rubric: Rubric,
        per_dimension: bool,
        on_call: OnCall | None,
        before_call: BeforeCall | None = None,
    ) -> None:
        self.name = settings.name
        self.settings = settings
        self.model = Model(settings, on_call, before_call)
        self._rubric = rubric
        groups = [rubric.dimensions]
        if per_dimension:
            groups = [(dimension,) for dimension in rubric.dimensions]
        self._scoring = [questions.to_score(rubric, group) for group in groups]
        self._choosing = questions.to_choose(rubric)

    async def score(self, transcript: Excerpt) -> Reply[Judgement]:
        """Scores an answer on every dimension, in one call or in one call for each dimension.

        A dimension whose own call failed is left unknown, unless the model is down.
        """
        replies = await asyncio.gather(*(self._ask(question, transcript) for question in self._scoring))
        parts = [reply.value for reply in replies if reply.value]
        if not parts or any(reply.down for reply in replies):
            return _combined_failure(replies)
        usage = _total_usage(replies)
        scores: dict[str, int | None] = {}
        issues: list[Issue] = []
        for part in parts:
            scores.update(part.scores)
            issues.extend(part.issues)
        judgement = Judgement(
            self.name,
            {name: scores.get(name) for name in self._rubric.names},
            confidence=voting.lowest_confidence(parts),
            reasoning="\n\n".join(part.reasoning for part in parts),
            issues=tuple(dict.fromkeys(issues)),
            usage=usage,
        )
        return Reply(judgement, usage)

    async def choose(self, reference_first: Excerpt, reference_second: Excerpt) -> Reply[Choice]:
        """Asks which of two answers is better, once in each order. Both replies are needed for a choice."""
        ask = partial(self._ask, self._choosing)
        if reference_first.turn_ends:
            # A cache serves the second call only once the first has been answered.
            first, second = await ask(reference_first), await ask(reference_second)
        else:
            first, second = await asyncio.gather(ask(reference_first), ask(reference_second))
        if first.value is None or second.value is None:
            return _combined_failure([first, second])
        # A reply of 1 picks the answer shown second, so it is negated where that was the reference.
        return Reply(Choice(self.name, first.value, -second.value), first.usage + second.usage)

    async def rank(self, transcript: Excerpt, letters: Sequence[str]) -> Reply[dict[str, int]]:
        """Ranks the answers in a transcript, giving each letter its rank. The best answer has rank 1."""
        return await self._ask(questions.to_rank(self._rubric, letters), transcript)

    async def _ask(self, question: questions.Question[T], transcript: Excerpt) -> Reply[T]:
        messages: list[Message] = [
            {"role": "system", "content": question.instructions},
            {"role": "user", "content": transcript.text, "turn_ends": transcript.turn_ends},
        ]
        return await self.model.ask(messages, question.schema, question.read)


def should_ask(judge: Judge, replies: Sequence[tuple[Judge, Reply[T]]]) -> bool:
    """Says whether to ask a judge. One that was recently down is skipped once another has been reached."""
    return not judge.model.resting or _all_down(replies)


def require_a_judge(replies: Sequence[tuple[Judge, Reply[T]]]) -> None:
    """Raises JudgesUnavailable if every judge that was asked is down."""
    if replies and _all_down(replies):
        problems = [f"Judge {judge.name} is {reply.problem}" for judge, reply in replies]
        raise JudgesUnavailable(" ".join(problems))


def _all_down(replies: Sequence[tuple[Judge, Reply[T]]]) -> bool:
    return all(reply.down for _, reply in replies)


def _total_usage(replies: Sequence[Reply[object]]) -> Usage:
    return sum((reply.usage for reply in replies), Usage())


def _combined_failure(replies: Sequence[Reply[object]]) -> Reply[T]:
    """Merges replies into one failure, which reports an outage in preference to any other problem."""
    worst = max(replies, key=lambda reply: (reply.down, reply.problem is not None))
    return Reply(None, _total_usage(replies), worst.problem, worst.down)
