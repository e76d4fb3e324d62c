"""Adds up a conversation's turns to the history that a side's server held, for judges and people to read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from judges import Answer, Task, Turn
from shadow.conversations.entries import ProductionTurn

# Each turn is judged and stored with its history, so an unbounded one would cost the square of its length.
_OPENING_MESSAGES, _LATEST_MESSAGES = 40, 160


def task_of(task: Task, turns: Sequence[ProductionTurn], own_answers: Mapping[str, Answer]) -> Task:
    """Returns the last turn's task, with its history.

    `own_answers`, by sample, are a candidate's, and take the place of production's.
    """
    history: list[Turn] = []
    for position, turn in enumerate(turns):
        has_own_history = position > 0 and turns[position - 1].sample in own_answers
        if turn.earlier is not None and not has_own_history:
            history = list(turn.earlier)
        history += turn.asked
        if turn is not turns[-1]:
            history += _without_repeats(said(own_answers.get(turn.sample, turn.answer)), history)
    return replace(task, turns=_shortened(history))


def since_last_start(turns: Sequence[ProductionTurn]) -> Sequence[ProductionTurn]:
    """Returns the last turns that follow one another with nothing missing between them."""
    for position in reversed(range(len(turns))):
        if turns[position].is_first or turns[position].follows_gap:
            return turns[position:]
    return turns


def is_same(production: Answer, candidate: Answer) -> bool:
    """Returns whether two answers leave the same history behind, apart from their ids."""

    def content(answer: Answer) -> list[object]:
        return [
            (turn.role, turn.text, [(call.name, call.arguments) for call in turn.tool_calls])
            for turn in said(answer)
        ]

    if production.outcome is not candidate.outcome or production.text != candidate.text:
        return False
    has_calls = production.steps or production.tool_calls or candidate.steps or candidate.tool_calls
    return not has_calls or content(production) == content(candidate)


def said(answer: Answer) -> Iterator[Turn]:
    """Yields the messages that an answer adds to its conversation."""
    for step in answer.steps:
        yield Turn("assistant", tool_calls=(step.call,))
        yield Turn("tool", step.result, tool_call_id=step.call.id)
    if answer.text or answer.tool_calls:
        yield Turn("assistant", answer.text, answer.tool_calls)


def _without_repeats(messages: Iterator[Turn], history: Sequence[Turn]) -> list[Turn]:
    """Leaves out a resumed step's call, which the history has from when the agent stopped to ask."""
    pending: set[str] = set()
    for turn in reversed(history):
        if turn.role == "assistant":
            pending = {call.id for call in turn.tool_calls if call.id}
            break
    return [
        message
        for message in messages
        if message.text or len(message.tool_calls) != 1 or message.tool_calls[0].id not in pending
    ]


def _shortened(history: Sequence[Turn]) -> tuple[Turn, ...]:
    left_out = len(history) - _OPENING_MESSAGES - _LATEST_MESSAGES
    if left_out <= 1:
        return tuple(history)
    note = Turn("system", f"[{left_out:,} messages of this conversation are left out here.]")
    return (*history[:_OPENING_MESSAGES], note, *history[-_LATEST_MESSAGES:])
