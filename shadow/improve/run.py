"""One run of `shadow improve`: from conversations to a plan, a search and a test."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice

from judges import Answer
from shadow.candidates.case import Case
from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.core.errors import UserError
from shadow.core.skips import Skip, SkipReason
from shadow.formats.redaction.redactor import Redactor
from shadow.gate.replay import require_scorers
from shadow.improve.allowance import (
    AGENT,
    FEWEST_TESTED,
    MINIBATCH,
    PROPOSER,
    Allowance,
    Calls,
    OutOfBudget,
    plan,
    times,
)
from shadow.improve.estimates import Estimator
from shadow.improve.examples import MOST_CONVERSATIONS, Example, Feedback, distinct, last_turn, split
from shadow.improve.models import CountedModel, PanelScorer, part_judges
from shadow.improve.search import Best, Goal, Search
from shadow.improve.seed import Seed
from shadow.improve.trial import Trial, run_trial
from stats import counted

# By default a prompt may double, or grow by this many characters if that is more.
_LEAST_GROWTH = 1000


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    # Its `system_prompt_file` is the seed.
    agent: CandidateSettings
    proposer: CandidateSettings
    max_calls: int
    max_dollars: float | None = None
    max_length: int | None = None
    focus: str | None = None


class Improver:
    """Call `prepare`, which sends nothing, and then `search` and `test` within `connected`.

    Every step raises UserError.
    """

    def __init__(self, config: Config, options: Options) -> None:
        require_scorers(config)
        _require_category(options.focus, config)
        self._config, self._options = config, options
        secrets = config.candidate_secrets | {*options.agent.secrets, *options.proposer.secrets}
        self.redactor = Redactor(config.redaction, secrets)
        assert options.agent.prompt is not None
        self.seed = Seed(options.agent.prompt.text, self.redactor)
        length = len(self.seed.text)
        max_length = options.max_length or length + max(length, _LEAST_GROWTH)
        self._goal = Goal(self.seed.text, max_length, options.focus)
        self._agent = CountedModel(options.agent, AGENT, config)
        self._proposer = CountedModel(options.proposer, PROPOSER, config)
        self._runner = asyncio.Runner()
        self.search_judges, self.test_judges = part_judges(config)
        # The conversations that cannot be used, by reason.
        self.left_out: Counter[str] = Counter()
        self.estimator = Estimator(config, options.agent.model, options.proposer.model or "", self.seed.text)

    def prepare(self, conversations: Iterable[Sequence[Case]], feedback: Mapping[str, Feedback]) -> None:
        """Splits the conversations, and sets aside the calls that the test will need."""
        config, options = self._config, self._options
        examples = self._examples(asyncio.run(self._last_turns(conversations)), feedback)
        self.allowance = Allowance(
            options.max_calls, options.max_dollars, self.estimator.dollars_per_call(examples)
        )
        self._agent.allowance = self._proposer.allowance = self.allowance
        self._searching = PanelScorer(self._agent, self.search_judges, config, self.redactor, self.estimator)
        self._testing = PanelScorer(self._agent, self.test_judges, config, self.redactor, self.estimator)
        searching, testing = self._searching.calls_per_answer, self._testing.calls_per_answer
        sizes = plan(
            self.allowance, len(examples), searching, testing, is_probed=self._testing.panel.is_probed
        )
        self.allowance.reserved = sizes.test_calls
        self.split = split(examples, sizes.test_size, sizes.validation_size)
        # The dearest way to spend the rest is on proposals that are all rejected.
        one_round = times(MINIBATCH, searching) + Calls([PROPOSER])
        rounds = (options.max_calls - sizes.test_calls.total()) / one_round.total()
        dollars = self.allowance.price(sizes.test_calls) + rounds * self.allowance.price(one_round)
        self.expected_dollars = min(dollars, self.allowance.max_dollars)

    @property
    def needs_values(self) -> bool:
        """Whether production fills in the seed's variables, which a prompt candidate cannot do."""
        values = self.split.test[0].slot.values
        return any(values.get(name, name) != name for name in self.seed.variables)

    @contextmanager
    def connected(self) -> Iterator[None]:
        models = AsyncExitStack()
        with self._runner:
            try:
                for model in (self._agent, self._proposer):
                    self._runner.run(models.enter_async_context(model))
                yield
            finally:
                self._runner.run(models.aclose())

    def search(self, on_best: Callable[[Best], None]) -> Search:
        training, validation = self.split.training, self.split.validation
        search = Search(
            self._goal, training, validation, self._searching, self._propose, self._runner, on_best
        )
        search.run()
        return search

    def test(self, winner: str) -> Trial:
        """Raises OutOfBudget if the test takes more than was set aside for it, and the search left."""
        self.allowance.reserved = Calls()
        return self._runner.run(run_trial(self._goal, winner, self.split.test, self._testing, self._config))

    async def _propose(self, request: str) -> Answer | Skip:
        max_tokens = self.estimator.reply_limit(request, self.allowance.spare_dollars)
        if max_tokens is not None and max_tokens < 1:
            raise OutOfBudget
        return await self._proposer.write(request, max_tokens)

    async def _last_turns(self, conversations: Iterable[Sequence[Case]]) -> list[Case]:
        return [await last_turn(turns, self._config) for turns in islice(conversations, MOST_CONVERSATIONS)]

    def _examples(self, cases: Sequence[Case], feedback: Mapping[str, Feedback]) -> list[Example]:
        slots = [self.seed.slot_in(case.task) for case in cases]
        # Whether the seed is a passage of production's instructions. If not, it takes the place of them all.
        self.is_passage = any(slots)
        if self.seed.variables and not self.is_passage:
            raise UserError(
                f"--prompt: no request's instructions fit it, so the value of {min(self.seed.variables)} is "
                "unknown. Give the template that production uses, or a passage of it."
            )
        if not self.is_passage and any(self.seed.is_miscopied_from(case.task) for case in cases):
            raise UserError(
                "--prompt: it differs from a passage of the requests' instructions in spacing, punctuation "
                "or letter case. Copy the passage exactly, with no blank line before or after it."
            )
        usable = []
        for case, slot in zip(cases, slots, strict=True):
            try:
                if self.is_passage and slot is None:
                    raise Skip(SkipReason.PASSAGE_NOT_FOUND)
                example = Example(case, slot or self.seed.whole, feedback.get(case.id, Feedback()))
                self._agent.prompted(case, example.slot.holding(self.seed.text))
                usable.append(example)
            except Skip as skip:
                self.left_out[skip.reason] += 1
        examples = distinct(usable)
        self.left_out += Counter({SkipReason.REPEAT: len(usable) - len(examples)})
        if len(examples) < 2 * FEWEST_TESTED:
            reasons = "".join(f", and {count:,} left out as {why}" for why, count in self.left_out.items())
            raise UserError(
                f"There are too few conversations: {counted(len(examples), 'distinct one')}{reasons}. "
                f"Give at least {2 * FEWEST_TESTED}, and better some hundreds."
            )
        return examples


def _require_category(focus: str | None, config: Config) -> None:
    if focus is None:
        return
    if not config.judges:
        raise UserError("--focus: only judges find issues. Add --judge MODEL, or judges to the config.")
    categories = config.build_panel().rubric.categories
    if focus not in categories:
        raise UserError(f"--focus: the rubric has no category {focus}. It has {', '.join(categories)}.")
