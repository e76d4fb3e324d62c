"""One judge: a model, the rubric, and the three questions that it can be asked."""

import asyncio
from collections.abc import Sequence
from typing import TypeVar

from judges import questions
from judges.excerpt import Excerpt
from judges.models import Model, OnCall, Reply
from judges.rubric import Rubric
from judges.scorecard import Choice, Confidence, Judgement, Usage
from judges.settings import JudgeSettings

T = TypeVar("T")


class JudgesUnavailable(Exception):
    """Every judge is down. Nothing is wrong with the work, so wait and offer it again."""


class Judge:
    def __init__(
        self, settings: JudgeSettings, rubric: Rubric, per_dimension: bool, on_call: OnCall | None
    ) -> None:
        self.name = settings.name
        self.settings = settings
        self.model = Model(settings, on_call)
        self._rubric = rubric
        groups = [(each,) for each in rubric.dimensions] if per_dimension else [rubric.dimensions]
        self._scoring = [questions.to_score(rubric, group) for group in groups]
        self._choosing = questions.to_choose(rubric)

    async def score(self, transcript: Excerpt) -> Reply[Judgement]:
        replies = await asyncio.gather(*(self._ask(question, transcript) for question in self._scoring))
        parts = [reply.value for reply in replies if reply.value]
        if not parts or any(reply.down for reply in replies):
            return _failure(replies)
        usage = _usage(replies)
        scores = {name: score for part in parts for name, score in part.scores.items()}
        stated = {part.confidence for part in parts}
        judgement = Judgement(
            self.name,
            {name: scores.get(name) for name in self._rubric.names},
            confidence=next(level for level in reversed(Confidence) if level in stated),
            reasoning="\n\n".join(part.reasoning for part in parts),
            issues=tuple(dict.fromkeys(issue for part in parts for issue in part.issues)),
            usage=usage,
        )
        return Reply(judgement, usage)

    async def choose(self, reference_first: Excerpt, reference_second: Excerpt) -> Reply[Choice]:
        first, second = await asyncio.gather(
            self._ask(self._choosing, reference_first), self._ask(self._choosing, reference_second)
        )
        if first.value is None or second.value is None:
            return _failure([first, second])
        return Reply(Choice(self.name, first.value, -second.value), first.usage + second.usage)

    async def rank(self, transcript: Excerpt, letters: Sequence[str]) -> Reply[dict[str, int]]:
        return await self._ask(questions.to_rank(self._rubric, letters), transcript)

    async def _ask(self, question: questions.Question[T], transcript: Excerpt) -> Reply[T]:
        messages = [
            {"role": "system", "content": question.instructions},
            {"role": "user", "content": transcript.text},
        ]
        return await self.model.ask(messages, question.schema, question.read)


def require_a_judge(replies: Sequence[tuple[Judge, Reply[T]]]) -> None:
    """Raises JudgesUnavailable if all who were asked are down."""
    if replies and all(reply.down for _, reply in replies):
        raise JudgesUnavailable(
            " ".join(f"Judge {judge.name} is {reply.problem}" for judge, reply in replies)
        )


def _usage(replies: Sequence[Reply[object]]) -> Usage:
    return sum((reply.usage for reply in replies), Usage())


def _failure(replies: Sequence[Reply[object]]) -> Reply[T]:
    worst = max(replies, key=lambda reply: (reply.down, reply.problem is not None))
    return Reply(None, _usage(replies), worst.problem, worst.down)
