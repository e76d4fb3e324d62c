"""Evaluates a fixed set of cases, for a command that someone is waiting on."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from judges import JudgesUnavailable
from shadow.candidates.case import Candidate, Case
from shadow.core.errors import UserError
from shadow.evaluation.evaluator import Evaluator
from shadow.evaluation.results import Evaluation

T = TypeVar("T")

CONCURRENCY = 8


async def run_batch(
    cases: Iterable[Case],
    candidates: Mapping[str, Candidate],
    evaluator: Evaluator,
    on_result: Callable[[Evaluation], None],
    concurrency: int = CONCURRENCY,
) -> None:
    """Hands over each case's evaluation as it finishes. A session's turns go in order. Raises UserError."""
    sessions: dict[object, list[Case]] = defaultdict(list)
    for position, case in enumerate(cases):
        sessions[case.session or position].append(case)

    async def evaluate(turns: Sequence[Case]) -> None:
        for case in turns:
            on_result(await evaluator.score(case, await evaluator.ask(case, candidates)))

    with judges_explained():
        await for_each(sessions.values(), evaluate, concurrency)


@contextmanager
def judges_explained() -> Iterator[None]:
    """Turns an outage of all the judges into a UserError."""
    try:
        yield
    except JudgesUnavailable as error:
        raise UserError(f"judges: {str(error).rstrip('.')}. `shadow check` tests each of them.") from None


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[None]], concurrency: int) -> None:
    """Works on so many items at a time. The first failure stops all the work, and is raised."""
    waiting = iter(items)

    async def take_items() -> None:
        for item in waiting:
            await work(item)

    try:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(concurrency):
                tasks.create_task(take_items())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
