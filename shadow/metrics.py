"""The numbers that are kept about one answer."""

from collections import Counter
from statistics import fmean

from judges.scorecard import Scorecard
from judges.transcript import Answer


def measure(answer: Answer, scorecard: Scorecard) -> dict[str, float]:
    """Each rubric dimension by its name, `score` for their mean, and the rest. Unknowns are left out."""
    scores = {name: score for name, score in scorecard.scores.items() if score is not None}
    counted = answer.input_tokens is not None and answer.output_tokens is not None
    metrics = {
        **scores,
        "score": fmean(scores.values()) if scores else None,
        "error": answer.outcome.failed,
        "success": scorecard.success,
        "hard_fail": scorecard.hard_fail,
        "credit": scorecard.credit,
        "cost": answer.cost,
        "tokens": (answer.input_tokens or 0) + (answer.output_tokens or 0) if counted else None,
        "input_tokens": answer.input_tokens,
        "output_tokens": answer.output_tokens,
        "latency": answer.latency,
        "first_output": answer.first_output,
        "tool_calls": len(answer.tool_calls) + len(answer.steps),
        "characters": len(answer.text),
        **Counter(f"steps_{step.origin}" for step in answer.steps),
        "steps_stand_ins": sum(step.stand_in for step in answer.steps) or None,
    }
    return {name: float(value) for name, value in metrics.items() if value is not None}
