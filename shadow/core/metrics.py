"""Computes the metrics that are stored for an answer."""

from collections import Counter
from collections.abc import Collection, Mapping
from statistics import fmean

from judges import Answer, Scorecard
from stats import Scale, scale_of

WORST, BEST = 1.0, 5.0
# What `measure` gives beside a rubric's dimensions. A rule on production may name any of them.
MEASURED = (
    *("score", "success", "hard_fail", "credit", "error", "cost", "latency", "first_output"),
    *("tokens", "input_tokens", "output_tokens", "tool_calls", "characters"),
)

# These metrics are stored only for people to read. They have no bounded scale, or repeat another metric,
# so nothing tests them.
DESCRIPTIVE = frozenset(
    {"score", "input_tokens", "output_tokens", "first_output", "tool_calls", "characters"}
    | {"steps_live", "steps_reused", "steps_rerun", "steps_diverged", "steps_stand_ins", "request_rebuilt"}
    | {"steps_refused"}
    | {"steps_reported", "judge_calls", "judge_cost"}
)

# The name of the metric that records negative feedback from users.
THUMBS = "thumbs_down"


def measure(answer: Answer, scorecard: Scorecard) -> dict[str, float]:
    """Returns an answer's metrics by name, leaving out those that are unknown.

    They are each dimension's score, `score` for the mean of those, and the outcome, cost, timings and counts.
    """
    scores = [score for score in scorecard.scores.values() if score is not None]
    metrics = {
        "score": fmean(scores) if scores else None,
        "error": answer.outcome.failed,
        "success": scorecard.success,
        "hard_fail": scorecard.hard_fail,
        "credit": scorecard.credit,
        "cost": answer.cost,
        "tokens": (answer.input_tokens or 0) + (answer.output_tokens or 0) if answer.has_usage else None,
        "input_tokens": answer.input_tokens,
        "output_tokens": answer.output_tokens,
        "latency": answer.latency,
        "first_output": answer.first_output,
        "tool_calls": len(answer.tool_calls) + len(answer.steps),
        "characters": len(answer.text),
        **Counter(f"steps_{step.origin}" for step in answer.steps),
        "steps_stand_ins": sum(step.stand_in for step in answer.steps) or None,
        # The dimensions come last, so that one overrides a descriptive number of the same name.
        **scorecard.scores,
    }
    return {name: float(value) for name, value in metrics.items() if value is not None}


def is_tested(metric: str, dimensions: Collection[str]) -> bool:
    """Returns whether a metric can be tested: it is a rubric's dimension, or is not merely descriptive."""
    return metric in dimensions or metric not in DESCRIPTIVE


def scale_in_lists(metric: str) -> Scale:
    """Returns the scale that a list ranks a metric on. Of a descriptive count or time, less is better."""
    return scale_of("tokens" if metric in DESCRIPTIVE - {"score"} else metric)


def quality(metrics: Mapping[str, float]) -> float | None:
    """Sums an answer up from 1 to 5: its mean score, or else its success. A failure is 1.

    The store's `quality` columns compute the same.
    """
    if metrics.get("error") == 1:
        return WORST
    if "score" in metrics:
        return metrics["score"]
    return success_as_quality(metrics["success"]) if "success" in metrics else None


def soundness(metrics: Mapping[str, float]) -> float | None:
    """Gives the quality, or 1 if a grader failed the answer. `suite_worst.sql` computes the same."""
    if metrics.get("hard_fail") or metrics.get("success") == 0:
        return WORST
    return quality(metrics)


def success_as_quality(success: float) -> float:
    """Maps a success from 0 to 1 onto the quality scale from 1 to 5."""
    return WORST + (BEST - WORST) * success
