"""Estimates from a log's first cases what its replay will cost, and how its traffic is made up."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from judges import Answer, Bill, Estimate, JudgeSettings, Price, prices
from shadow.candidates.case import Case
from shadow.candidates.control import has_control
from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.formats.prices import Prices

# Roughly what a judge reads besides the transcript, and what it writes.
_JUDGE_PROMPT_TOKENS, _JUDGE_REPLY_TOKENS = 1000, 300


@dataclass(frozen=True, slots=True)
class Preview:
    """What one sample takes on average. `dollars` leaves out the models in `unpriced`."""

    tokens: float
    dollars: float
    unpriced: tuple[str, ...]
    # For each slice's name, each value's share of the cases.
    shares: Mapping[str, Mapping[str, float]]


def preview(cases: Iterable[Case], config: Config, candidate: CandidateSettings) -> Preview:
    """Assumes that the candidate writes as much as production did, and that every judge reads every side."""
    price_list = Prices(config.prices)
    count, tokens, dollars = 0, 0, 0.0
    unpriced: set[str] = set()
    labels: Counter[tuple[str, str]] = Counter()
    for case in cases:
        count += 1
        labels.update(case.slices.items())
        production = case.production or Answer()
        estimate = production.estimate or Estimate(0, 0, None)
        read = production.input_tokens or estimate.input_tokens
        written = production.output_tokens or estimate.output_tokens
        model = candidate.model or case.task.model
        usage = Answer(model=model, input_tokens=read, output_tokens=written)
        costs = [(model or candidate.name, price_list.cost(usage, case.task))]
        is_controlled = has_control(candidate) and case.sample is not None and case.sample.rebuilt
        sides = 3 if is_controlled else 2
        bill = judge_bill(read + written, sides)
        costs += [(judge.model, judge_cost(judge, bill)) for judge in config.judges]
        tokens += read + written + len(config.judges) * (bill.input + bill.output)
        if is_controlled:
            tokens += read + written
            dollars += price_list.cost(replace(usage, model=case.task.model), case.task) or 0
        dollars += sum(cost or 0 for _, cost in costs)
        unpriced.update(name for name, cost in costs if cost is None and read + written)
    shares: dict[str, dict[str, float]] = defaultdict(dict)
    for (name, value), times in labels.items():
        shares[name][value] = times / count
    return Preview(tokens / max(count, 1), dollars / max(count, 1), tuple(sorted(unpriced)), dict(shares))


def judge_bill(transcript_tokens: int, answers: int = 1) -> Bill:
    """Estimates what one judge reads and writes to score so many answers."""
    return Bill(answers * (transcript_tokens + _JUDGE_PROMPT_TOKENS), answers * _JUDGE_REPLY_TOKENS)


def judge_cost(judge: JudgeSettings, bill: Bill) -> float | None:
    if judge.input_price is None or judge.output_price is None:
        return prices.cost(judge.model, bill)
    return prices.cost(judge.model, bill, Price(input=judge.input_price, output=judge.output_price))
