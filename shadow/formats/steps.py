"""Joins the steps that a response reports with those that the tool gateway saw."""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from judges import Answer, Step
from shadow.formats.bodies import parse
from shadow.formats.values import storable


def with_gateway_steps(answer: Answer, seen: Sequence[Step]) -> Answer:
    """Adds the gateway's steps to an answer. A call that both sources know becomes one step.

    That step has the gateway's result and origin, under the name that the agent gave it.
    """
    partners = _partners(answer.steps, seen)
    paired = set(partners.values())
    steps: list[Step] = []
    placed = 0
    for position, reported in enumerate(answer.steps):
        if position not in partners:
            steps.append(reported)
            continue
        partner = partners[position]
        steps += [seen[earlier] for earlier in range(placed, partner) if earlier not in paired]
        placed = max(placed, partner)
        steps.append(_joined(reported, seen[partner]))
    steps += [seen[later] for later in range(placed, len(seen)) if later not in paired]
    return replace(answer, steps=tuple(steps))


def _partners(reported: Sequence[Step], seen: Sequence[Step]) -> dict[int, int]:
    """Maps the position of a reported step to that of the same call at the gateway, surest matches first."""
    partners: dict[int, int] = {}
    keys: tuple[Callable[[Step], str], ...] = (_call, _name, _result) if reported else ()
    for key in keys:
        paired = set(partners.values())
        unpaired: dict[str, deque[int]] = defaultdict(deque)
        for position, step in enumerate(seen):
            if position not in paired and key(step):
                unpaired[key(step)].append(position)
        for position, step in enumerate(reported):
            if position not in partners and (matches := unpaired.get(key(step))):
                partners[position] = matches.popleft()
    return partners


def _joined(reported: Step, seen: Step) -> Step:
    if reported.call.name == seen.call.name:
        return seen
    return replace(seen, call=reported.call, via=seen.call)


def _call(step: Step) -> str:
    return json.dumps([step.call.name, step.call.arguments], sort_keys=True)


def _name(step: Step) -> str:
    return step.call.name


def _result(step: Step) -> str:
    """Returns a result in one spelling, since a tool that wraps an HTTP call may write its JSON anew."""
    result = parse(step.result)
    if isinstance(result, dict) and result.keys() == {"result"}:
        # ADK wraps whatever is not an object.
        wrapped = result["result"]
        result = parse(wrapped) if isinstance(wrapped, str) else wrapped
    return result.strip() if isinstance(result, str) else json.dumps(storable(result), sort_keys=True)
