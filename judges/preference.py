"""Compares answers with each other: two at a time in both orders, or all at once in a shuffled order."""

import asyncio
from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from judges import voting
from judges.excerpts import Reuse, excerpt
from judges.judge import Judge, require_a_judge, should_ask
from judges.models import Reply
from judges.scorecard import Choice, Preference, Usage
from judges.transcript import Answer, Task


async def pairwise(
    judges: Sequence[Judge],
    weights: Mapping[str, float],
    task: Task,
    answers: Sequence[Answer],
    limit: int,
    everyone: bool,
) -> Preference:
    """Compares each answer with the first, asking `judges` in turn until the winner cannot change.

    With `everyone`, as in an audit, the asking does not stop early. Raises JudgesUnavailable if all the
    judges asked about a pair are down.
    """
    reference, *challengers = answers

    async def ask_judges(challenger: Answer) -> list[tuple[Judge, Reply[Choice]]]:
        replies: list[tuple[Judge, Reply[Choice]]] = []
        if _win_by_default(reference, challenger) is not None:
            return replies
        reference_first = excerpt(task, {"A": reference, "B": challenger}, limit, Reuse.OTHER_ANSWER)
        reference_second = excerpt(task, {"A": challenger, "B": reference}, limit, Reuse.OTHER_ANSWER)
        for judge in judges:
            if not everyone and voting.is_decided(_choices(replies), weights):
                break
            if should_ask(judge, replies):
                replies.append((judge, await judge.choose(reference_first, reference_second)))
        return replies

    replies_by_challenger = await asyncio.gather(*map(ask_judges, challengers))
    wins = []
    usage: list[Usage] = []
    for challenger, replies in zip(challengers, replies_by_challenger, strict=True):
        require_a_judge(replies)
        if replies:
            wins.append(voting.win(_choices(replies), weights))
        else:
            wins.append(_win_by_default(reference, challenger))
        usage.extend(reply.usage for _, reply in replies)
    return Preference(tuple(wins), tuple(usage), tuple(map(_choices, replies_by_challenger)))


async def ranking(
    judges: Sequence[Judge], task: Task, answers: Sequence[Answer], limit: int, key: str
) -> Preference:
    """Has the answers ranked in one call, by the first of `judges` that gives a readable ranking.

    Raises ValueError if over 26 answers need ranking, and JudgesUnavailable if all the judges are down.
    """
    # Answers are known here by their index in `answers`, where the reference is 0.
    wins = {index: _win_by_default(answers[0], answers[index]) for index in range(1, len(answers))}
    contested = [index for index, win in wins.items() if win is None]
    shuffled = sorted([0, *contested], key=lambda index: voting.draw("rank", key, str(index)))
    if len(shuffled) > len(ascii_uppercase):
        raise ValueError('ranking: it takes up to 26 answers. Use mode = "pairwise".')
    if not contested:
        return Preference(tuple(wins.values()))

    letters = dict(zip(shuffled, ascii_uppercase, strict=False))
    answers_by_letter = {letter: answers[index] for index, letter in letters.items()}
    transcript = excerpt(task, answers_by_letter, limit)
    replies = []
    for judge in judges:
        reply = await judge.rank(transcript, list(answers_by_letter))
        replies.append((judge, reply))
        ranks = reply.value
        if ranks:
            for index in contested:
                places_ahead = ranks[letters[0]] - ranks[letters[index]]
                wins[index] = voting.win_from_lead(places_ahead)
            break
    require_a_judge(replies)
    return Preference(tuple(wins.values()), tuple(reply.usage for _, reply in replies))


def _choices(replies: Sequence[tuple[Judge, Reply[Choice]]]) -> tuple[Choice, ...]:
    """Lists each judge's choice. A judge whose reply failed has no pick in either order."""
    return tuple(reply.value or Choice(judge.name, None, None) for judge, reply in replies)


def _win_by_default(reference: Answer, challenger: Answer) -> float | None:
    """Decides a pair in which a side failed: a failure loses to any answer. Returns None if neither did."""
    if reference.outcome.failed and challenger.outcome.failed:
        return 0.5
    if reference.outcome.failed:
        return 1.0
    if challenger.outcome.failed:
        return 0.0
    return None
