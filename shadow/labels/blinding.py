"""Removes from an answer whatever would tell a reviewer which side gave it."""

from dataclasses import replace

from judges import Answer, Step


def blinded(answer: Answer) -> Answer:
    """Keeps only what was said and done. A model's name, a call's id or a step's origin reveals the side."""
    calls = tuple(replace(call, id="") for call in answer.tool_calls)
    steps = tuple(Step(replace(step.call, id=""), step.result) for step in answer.steps)
    return Answer(answer.text, answer.outcome, calls, steps)
