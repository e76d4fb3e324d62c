"""Gives an answer its cost, and an estimate for when either side reports no usage."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace

from judges import Answer, Bill, Estimate, Price, Task, ToolCall, estimate_tokens, prices, spellings


class Prices:
    """A price list: the config's prices first, then litellm's.

    The first lookup of a model that `configured` does not cover imports litellm, which takes seconds.
    """

    def __init__(self, configured: Mapping[str, Price]) -> None:
        self._configured = configured

    def priced(self, answer: Answer, task: Task) -> Answer:
        """Sets the cost and the estimate of an answer that was just read. Attach its steps first."""
        return self.estimated(replace(answer, cost=self.cost(answer, task)), task)

    def cost(self, answer: Answer, task: Task) -> float | None:
        """Prices the usage that an answer reports, in dollars. Returns None without usage or a price."""
        if answer.input_tokens is None or answer.output_tokens is None:
            return answer.cost
        read, written = answer.cache_read_tokens or 0, answer.cache_write_tokens or 0
        bill = Bill(
            input=answer.input_tokens + (read + written if answer.input_excludes_cache else 0),
            output=answer.output_tokens,
            cache_read=read,
            cache_write=written,
            cache_write_hour=answer.cache_write_hour_tokens or 0,
            service_tier=answer.service_tier,
            charged=answer.cost,
        )
        return self._cost(bill, answer, task)

    def estimated(self, answer: Answer, task: Task) -> Answer:
        """Sets the estimate alone, as for a recorded answer that already has its cost.

        An answer with usage gets one too, so that it can be compared with an answer that has none.
        """
        if answer.outcome.failed:
            return answer
        bill = Bill(_input_tokens(answer, task), _output_tokens(answer))
        return replace(answer, estimate=Estimate(bill.input, bill.output, self._cost(bill, answer, task)))

    def _cost(self, bill: Bill, answer: Answer, task: Task) -> float | None:
        # A candidate may run another model than the one asked for, so the task's model is only a fallback.
        model = answer.model or task.model
        return prices.cost(model, bill, self._configured_price(model or ""))

    def _configured_price(self, model: str) -> Price | None:
        for name in spellings(model):
            if name in self._configured:
                return self._configured[name]
        return None


def in_one_measure(production: Answer, candidate: Answer) -> tuple[dict[str, float], dict[str, float]]:
    """Returns estimated metrics to replace production's and the candidate's, if either lacks usage.

    Both are empty where both sides report usage, or where either has no estimate. A reported amount is never
    compared with an estimate, since their difference would be the estimate's error.
    """
    if production.has_usage and candidate.has_usage:
        return {}, {}
    if production.estimate is None or candidate.estimate is None:
        return {}, {}
    production_metrics = {"estimated": 1.0, "tokens": float(production.estimate.tokens)}
    candidate_metrics = {"estimated": 1.0, "tokens": float(candidate.estimate.tokens)}
    both_charged = production.cost is not None and candidate.cost is not None
    if not both_charged and production.estimate.cost is not None and candidate.estimate.cost is not None:
        production_metrics["cost"], candidate_metrics["cost"] = (
            production.estimate.cost,
            candidate.estimate.cost,
        )
    return production_metrics, candidate_metrics


def _input_tokens(answer: Answer, task: Task) -> int:
    texts = [step.result for step in answer.steps]
    for tool in task.tools:
        texts += [tool.name, tool.description, json.dumps(tool.parameters, ensure_ascii=False)]
    for turn in task.turns:
        texts += [turn.text, _calls_as_text(turn.tool_calls)]
    return sum(map(estimate_tokens, texts))


def _output_tokens(answer: Answer) -> int:
    calls = [*(step.call for step in answer.steps), *answer.tool_calls]
    return estimate_tokens(answer.text + _calls_as_text(calls)) + answer.estimated_reasoning_tokens


def _calls_as_text(calls: Iterable[ToolCall]) -> str:
    return "".join(call.name + json.dumps(call.arguments, ensure_ascii=False) for call in calls)
