"""Has the panel judge a case's answers in as few calls as it can, and in an order that caches can serve."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from judges import Answer, Reuse, Usage, is_long
from shadow.storage.transcripts import Transcript

JudgeOne = Callable[[Transcript, Reuse], Awaitable[Transcript]]


def is_same_answer(one: Answer, other: Answer) -> bool:
    """Returns whether two answers have the same outcome, text, tool calls and steps."""

    def content(answer: Answer) -> list[object]:
        calls = [(call.name, call.arguments) for call in answer.tool_calls]
        steps = [(step.call.name, step.call.arguments, step.result) for step in answer.steps]
        return [answer.outcome, answer.text, calls, steps]

    return content(one) == content(other)


def first_alike(sides: Sequence[Transcript]) -> list[int]:
    """Returns, for each side, the position of the first that gave the same answer to the same task."""
    firsts = []
    for position, side in enumerate(sides):
        alike = [is_same_answer(side.answer, other.answer) and side.task == other.task for other in sides]
        firsts.append(alike.index(True) if any(alike) else position)
    return firsts


async def judge_distinct(
    known: Sequence[Transcript], sides: Sequence[Transcript], judge: JudgeOne, *, has_later_turns: bool
) -> list[Transcript]:
    """Judges each distinct answer once, and returns `sides` with their scores. `known` have theirs."""
    every_side = [*known, *sides]
    sources = first_alike(every_side)
    distinct = [position for position in sorted(set(sources)) if position >= len(known)]
    to_judge = [position for position in distinct if not every_side[position].answer.outcome.failed]
    tasks = [every_side[position].task for position in to_judge]

    async def judge_at(position: int) -> None:
        side = every_side[position]
        reuse = Reuse.NEXT_TURN if has_later_turns else Reuse.NONE
        if tasks.count(side.task) > 1:
            reuse = Reuse.OTHER_ANSWER
        every_side[position] = await judge(side, reuse)

    if len(tasks) > 1 and is_long(tasks[0]):
        # A provider's cache serves a prefix only once the call that wrote it has been answered.
        await judge_at(to_judge.pop(0))
    await asyncio.gather(*map(judge_at, to_judge))
    for position, source in enumerate(sources):
        if source != position:
            every_side[position] = _scored_like(every_side[position], every_side[source])
    return every_side[len(known) :]


def _scored_like(side: Transcript, judged: Transcript) -> Transcript:
    """Gives a side another's judgements, at no cost. It keeps its own grades."""
    scores = judged.scorecard
    scorecard = replace(
        side.scorecard,
        scores=scores.scores,
        judgements=tuple(replace(judgement, usage=Usage()) for judgement in scores.judgements),
        review=scores.review,
        audited=scores.audited,
        shortened=scores.shortened,
    )
    return replace(side, scorecard=scorecard)
