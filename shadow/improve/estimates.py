"""Estimates what a call to each model will cost, before it is made."""

from collections.abc import Sequence
from statistics import fmean

from judges import Answer, Estimate, Task, estimate_tokens, longest_reply
from shadow.config import Config
from shadow.formats.prices import Prices
from shadow.gate.log_replay.estimate import judge_bill, judge_cost
from shadow.improve.allowance import AGENT, MINIBATCH, PROPOSER
from shadow.improve.examples import Example

# Roughly what the proposer reads about one answer besides its transcript, and the most that it reads of that.
_FEEDBACK_TOKENS, _MOST_TRANSCRIPT_TOKENS = 400, 1500
# The longest reply that is expected of a model that litellm does not list.
_LONGEST_REPLY = 32_768


class Estimator:
    """Prices calls to `agent`, which is each request's model if None, to `proposer` and to the judges."""

    def __init__(self, config: Config, agent: str | None, proposer: str, seed: str) -> None:
        # The models that were priced at `budget.unpriced`.
        self.unpriced: list[str] = []
        self._config, self._prices = config, Prices(config.prices)
        self._agent, self._proposer, self._seed_tokens = agent, proposer, estimate_tokens(seed)

    def dollars_per_call(self, examples: Sequence[Example]) -> dict[str, float]:
        """Estimates each model's mean on these examples, taking the answers to be as long as production's."""
        sizes = [(example.case.production or Answer()).estimate or Estimate(0, 0) for example in examples]
        read = round(fmean(size.input_tokens for size in sizes))
        written = round(fmean(size.output_tokens for size in sizes))
        lessons = MINIBATCH * (min(read + written, _MOST_TRANSCRIPT_TOKENS) + _FEEDBACK_TOKENS)
        proposal = 2 * self._seed_tokens + _FEEDBACK_TOKENS
        estimates = {
            AGENT: self._price(self._agent or examples[0].case.task.model or "", read, written),
            PROPOSER: self._price(self._proposer, self._seed_tokens + lessons, proposal),
        }
        bill = judge_bill(read + written)
        for judge in self._config.judges:
            dollars = judge_cost(judge, bill)
            estimates[judge.name] = self._or_unpriced(judge.model, dollars, bill.input + bill.output)
        return estimates

    def reply_limit(self, request: str, dollars: float) -> int | None:
        """Returns the most tokens that the proposer may write for these dollars, or None if any reply fits.

        A provider rejects a limit that is above its model's own, so none is set until it is needed.
        """
        # The request's tokens are only estimated, so twice as many are allowed for.
        for_the_reply = dollars - self._price(self._proposer, 2 * estimate_tokens(request), 0)
        longest = longest_reply(self._proposer) or _LONGEST_REPLY
        dearest = self._price(self._proposer, 0, longest)
        if not dearest or dearest <= for_the_reply:
            return None
        return int(longest * for_the_reply / dearest)

    def _price(self, model: str, input_tokens: int, output_tokens: int) -> float:
        usage = Answer(model=model, input_tokens=input_tokens, output_tokens=output_tokens)
        return self._or_unpriced(model, self._prices.cost(usage, Task(())), input_tokens + output_tokens)

    def _or_unpriced(self, model: str, dollars: float | None, tokens: int) -> float:
        if dollars is not None:
            return dollars
        if model not in self.unpriced:
            self.unpriced.append(model)
        return tokens * self._config.budget.unpriced / 1e6
