"""Answers against each other: two at a time in both orders, or all at once in a shuffled order."""

import asyncio
from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from judges import voting
from judges.excerpt import excerpt
from judges.judge import Judge, require_a_judge
from judges.models import Reply
from judges.scorecard import Choice, Preference
from judges.transcript import Answer, Task


async def pairwise(
    judges: Sequence[Judge],
    weights: Mapping[str, float],
    task: Task,
    answers: Sequence[Answer],
    limit: int,
    everyone: bool,
) -> Preference:
    """Asks `judges` in turn about each pair, until the rest could not change its winner."""
    reference, *others = answers

    async def hear(other: Answer) -> list[tuple[Judge, Reply[Choice]]]:
        replies: list[tuple[Judge, Reply[Choice]]] = []
        if _walkover(reference, other) is not None:
            return replies
        orders = [excerpt(task, {"A": a, "B": b}, limit) for a, b in ((reference, other), (other, reference))]
        for judge in judges:
            if not everyone and voting.is_decided(_choices(replies), weights):
                break
            if not judge.model.resting or all(reply.down for _, reply in replies):
                replies.append((judge, await judge.choose(*orders)))
        return replies

    hearings = await asyncio.gather(*map(hear, others))
    for replies in hearings:
        require_a_judge(replies)
    wins = tuple(
        voting.win(_choices(replies), weights) if replies else _walkover(reference, other)
        for other, replies in zip(others, hearings, strict=True)
    )
    usage = tuple(reply.usage for replies in hearings for _, reply in replies)
    return Preference(wins, usage, tuple(map(_choices, hearings)))


async def ranking(
    judges: Sequence[Judge], task: Task, answers: Sequence[Answer], limit: int, key: str
) -> Preference:
    """One call, to the first of `judges` that gives a readable ranking."""
    reference, *others = answers
    wins = {index: _walkover(reference, other) for index, other in enumerate(others, start=1)}
    contested = [index for index, win in wins.items() if win is None]
    shuffled = sorted([0, *contested], key=lambda index: voting.draw("rank", key, str(index)))
    if len(shuffled) > len(ascii_uppercase):
        raise ValueError('ranking: it takes up to 26 answers. Use mode = "pairwise".')
    letters = dict(zip(shuffled, ascii_uppercase, strict=False))
    replies = []
    for judge in judges if contested else ():
        transcript = excerpt(task, {letter: answers[index] for index, letter in letters.items()}, limit)
        reply = await judge.rank(transcript, list(letters.values()))
        replies.append((judge, reply))
        if ranks := reply.value:
            for index in contested:
                ahead = ranks[letters[0]] - ranks[letters[index]]
                wins[index] = 0.5 if ahead == 0 else float(ahead > 0)
            break
    require_a_judge(replies)
    return Preference(tuple(wins.values()), tuple(reply.usage for _, reply in replies))


def _choices(replies: Sequence[tuple[Judge, Reply[Choice]]]) -> tuple[Choice, ...]:
    return tuple(reply.value or Choice(judge.name, None, None) for judge, reply in replies)


def _walkover(reference: Answer, other: Answer) -> float | None:
    """The result where no judge is needed: a failure loses to any answer."""
    if reference.outcome.failed and other.outcome.failed:
        return 0.5
    return float(reference.outcome.failed) if reference.outcome.failed or other.outcome.failed else None
