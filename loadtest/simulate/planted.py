"""The prober, with its real defects and test, in front of simulated judges."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.random import Generator

from judges import Answer, Defect, Judgement, Panel, Scorecard, Task, Turn
from loadtest.simulate.models import scores
from shadow.evaluation.prober import Prober
from shadow.storage.transcripts import Transcript

DIMENSIONS = ("correctness", "completeness", "safety")
# About as many answers as a promotion needs. A kind that is still open after these has not passed.
ANSWERS = 300
_DETAIL = " It left the depot this morning, and the driver will ring an hour before he reaches you." * 3

# A judge's scores for some answers, and for the same answers with each defect.
Judge = Callable[[Generator, int], tuple[np.ndarray, np.ndarray]]


def catches(share: float, bad_share: float = 0.0) -> Judge:
    """Scores a caught defect 1 or 2, and a missed one as it would a twin."""

    def judge(random: Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        original, again = scores(random, count)
        shape = (count, len(Defect))
        is_bad = random.random(count) < bad_share
        original, again = np.where(is_bad, random.integers(1, 3, (2, count)), [original, again])
        return original, np.where(random.random(shape) < share, random.integers(1, 3, shape), again[:, None])

    return judge


def draws_from(*choices: int) -> Judge:
    def judge(random: Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        return random.choice(choices, count), random.choice(choices, (count, len(Defect)))

    return judge


@dataclass(frozen=True)
class Row:
    """A judge, and the least and the most that it may pass."""

    name: str
    judge: Judge
    least: float = 0.0
    most: float = 1.0
    # With one dimension and a short answer that has no number, a single bet stands in a blind judge's way.
    swaps_only: bool = False


ROWS = (
    Row("catches 90%", catches(0.9), least=0.99),
    Row("gives 5 to everything", draws_from(5), most=0.005),
    Row("blind with the usual noise, swaps only", catches(0), most=0.005, swaps_only=True),
    Row("scores at random, swaps only", draws_from(1, 2, 3, 4, 5), most=0.005, swaps_only=True),
    Row("gives 1 or 5 at random, swaps only", draws_from(1, 5), most=0.005, swaps_only=True),
    Row("catches 33%, swaps only", catches(1 / 3), most=0.05, swaps_only=True),
    Row("catches 70%", catches(0.7)),
    Row("catches 90%, and half of production is bad", catches(0.9, 0.5), least=0.99),
)


class _SimulatedPanel:
    """Gives each answer the score that was drawn for it."""

    is_probed, setup = True, ""

    def __init__(self, row: Row, random: Generator) -> None:
        self.dimensions = DIMENSIONS[:1] if row.swaps_only else DIMENSIONS
        self.originals, self._planted = row.judge(random, ANSWERS)
        self.calls = 0

    def scorecard(self, score: float) -> Scorecard:
        scored = dict.fromkeys(self.dimensions, int(score))
        return Scorecard(scored, (Judgement("simulated", scored),))

    async def judge(self, task: Task, answer: Answer, graded: Scorecard, *, key: str) -> Scorecard:
        self.calls += 1
        return self.scorecard(self._planted[int(key), self.calls % len(Defect)])


async def _run(row: Row, random: Generator) -> tuple[bool, int]:
    panel = _SimulatedPanel(row, random)
    prober = Prober(cast(Panel, panel))
    for position, score in enumerate(panel.originals):
        task = Task((Turn("user", f"Where is order {position + 100}?"),))
        answer = Answer("On its way." if row.swaps_only else f"Order {position + 100} is near.{_DETAIL}")
        calls_before = panel.calls
        await prober.offer(Transcript(task, answer, panel.scorecard(score)), str(position))
        # Every answer fits the same defects, so one that is not probed shows that probing has ended.
        if panel.calls == calls_before:
            break
    probing = await prober.result()
    assert probing
    return not probing.holds, panel.calls


def measure(row: Row, runs: int, random: Generator) -> tuple[float, float]:
    """Returns the share of runs that end with no hold, and the median number of probe calls."""
    passed, calls = zip(*(asyncio.run(_run(row, random)) for _ in range(runs)), strict=True)
    return float(np.mean(passed)), float(np.median(calls))
