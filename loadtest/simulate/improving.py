"""How often `shadow improve` claims a gain. Only the agent, the judge and the proposer are simulated."""

import asyncio
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from judges import Answer, Scorecard, Task, Turn
from shadow.candidates.case import Case
from shadow.config import Config
from shadow.core.skips import Skip, SkipReason
from shadow.improve.allowance import AGENT, PROPOSER, Allowance, Calls, plan
from shadow.improve.examples import Example, distinct, split
from shadow.improve.search import Goal, Search
from shadow.improve.seed import Slot
from shadow.improve.trial import run_trial
from shadow.storage.transcripts import Transcript

CONVERSATIONS, MAX_CALLS = 300, 1200
_SEED, _JUDGE = "Answer well.", "judge"
# The share of proposals that have the world's gain.
_GOOD_PROPOSALS = 1 / 3
_CONFIG = Config()


@dataclass(frozen=True)
class World:
    """An answer's score is 3.5, plus its request's ease, its prompt's effect and the judge's noise."""

    name: str
    gain: float = 0.0
    # The spread of a prompt's effect from one request to another. It is the same each time, with a mean of 0.
    quirks: float = 0.0
    noise: float = 1.0
    distinct_requests: int = CONVERSATIONS
    # The share of the seed's answers that an outage takes.
    seeds_outages: float = 0.0
    # Whether the judge abstains on the worst answers under any prompt but the seed.
    hides_the_worst: bool = False


WORLDS = (
    World("no prompt helps, and the judge is noisy"),
    World("each prompt helps some requests and harms others", quirks=1, noise=0.5),
    World("the same, and 60 requests are repeated", quirks=1, noise=0.5, distinct_requests=60),
    World("outages take a tenth of the seed's answers", seeds_outages=0.1),
    World("the judge abstains on the proposals' worst answers", hides_the_worst=True),
    World("a third of the proposals gain 0.25 points", gain=0.25),
    World("a third of the proposals gain 0.5 points", gain=0.5),
    World("a third of the proposals gain 1 point", gain=1),
)


class _Models:
    dimensions = ("correctness",)

    def __init__(self, world: World, allowance: Allowance, random: Generator) -> None:
        self._world, self._allowance, self._random = world, allowance, random
        self._ease = random.normal(0, 0.7, CONVERSATIONS)
        self._effects = {_SEED: random.normal(0, world.quirks, CONVERSATIONS)}

    async def propose(self, request: str) -> Answer:
        self._call(PROPOSER)
        prompt = f"Answer well, in manner {len(self._effects)}."
        gain = self._world.gain * (self._random.random() < _GOOD_PROPOSALS)
        self._effects[prompt] = self._random.normal(gain, self._world.quirks, CONVERSATIONS)
        return Answer(prompt)

    async def attempts(self, example: Example, prompts: list[str]) -> list[Transcript | Skip]:
        return [self._attempt(example.case.task, prompt) for prompt in prompts]

    async def probe(self, answers: object) -> None:
        """Plants nothing, since probes could only lower the rate."""

    async def probing(self) -> None:
        return None

    def _attempt(self, task: Task, prompt: str) -> Transcript | Skip:
        world, request = self._world, int(task.turns[0].text.split()[-1])
        self._call(AGENT)
        if prompt == _SEED and self._random.random() < world.seeds_outages:
            return Skip(SkipReason.CANDIDATE_BUSY)
        self._call(_JUDGE)
        truth = 3.5 + self._ease[request] + self._effects[prompt][request]
        score = float(min(max(round(self._random.normal(truth, world.noise)), 1), 5))
        abstains = world.hides_the_worst and prompt != _SEED and score <= 2
        return Transcript(task, Answer(prompt), Scorecard({"correctness": None if abstains else score}))

    def _call(self, model: str) -> None:
        self._allowance.begin(model)
        self._allowance.end(model, 0)


def claims(world: World, runs: int, random: Generator) -> tuple[float, float]:
    """Returns the share of runs that claim a gain, and the share in which a proposal led in the search."""
    examples = []
    for number in range(CONVERSATIONS):
        task = Task((Turn("user", f"Request {number % world.distinct_requests}"),))
        examples.append(Example(Case(str(number), task, None), Slot(None, {})))
    examples = distinct(examples)
    with asyncio.Runner() as runner:
        claimed, led = np.mean([_run(world, examples, runner, random) for _ in range(runs)], axis=0)
    return float(claimed), float(led)


def _run(
    world: World, examples: list[Example], runner: asyncio.Runner, random: Generator
) -> tuple[bool, bool]:
    allowance = Allowance(MAX_CALLS, None, dict.fromkeys((AGENT, PROPOSER, _JUDGE), 0.0))
    per_answer = Calls([AGENT, _JUDGE])
    sizes = plan(allowance, len(examples), per_answer, per_answer, is_probed=False)
    allowance.reserved = sizes.test_calls
    parts = split(examples, sizes.test_size, sizes.validation_size)
    goal, models = Goal(_SEED, max_length=1000), _Models(world, allowance, random)
    search = Search(goal, parts.training, parts.validation, models, models.propose, runner)
    search.run()
    if search.best.prompt == _SEED:
        return False, False
    allowance.reserved = Calls()
    trial = runner.run(run_trial(goal, search.best.prompt, parts.test, models, _CONFIG))
    return not trial.doubts, True
