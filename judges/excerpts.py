"""Renders the transcript that a judge sees: fenced JSON, within a size limit, that names neither side."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import accumulate

from pydantic import JsonValue

from judges.prices import BYTES_PER_TOKEN
from judges.transcript import Answer, Outcome, Step, Task, ToolCall, Turn

_Entry = dict[str, JsonValue]

_OPENING_TAG = "<transcript>\n"
_INTERRUPTED = "interrupted: it stopped to ask a person, and its tool_calls wait for their reply"
# Providers cache no prefix of under 1,024 tokens.
_SHORTEST_CACHED = 1024 * BYTES_PER_TOKEN


class Reuse(Enum):
    """Which later call may repeat a task. Writing to a cache can cost extra, so it needs a likely reader."""

    NONE = auto()
    NEXT_TURN = auto()
    OTHER_ANSWER = auto()


@dataclass(frozen=True, slots=True)
class Excerpt:
    """A transcript as it is sent to a judge. `shortened` says whether anything was cut from it."""

    text: str
    shortened: bool
    # The offset in the text at which each turn ends. It is empty unless the task is worth caching.
    turn_ends: tuple[int, ...] = ()


def is_long(task: Task) -> bool:
    """Says whether a task is long enough for a provider's cache to hold it."""
    tools = sum(len(tool.description) + len(_text(tool.parameters)) for tool in task.tools)
    return tools + sum(len(_text(_turn(turn))) for turn in task.turns) >= _SHORTEST_CACHED


def excerpt(
    task: Task, answers: Answer | Mapping[str, Answer], limit: int, reuse: Reuse = Reuse.NONE
) -> Excerpt:
    """Renders a task with one answer, or with several by letter, in about `limit` characters.

    The task gets half of the limit whatever the answers hold, so that both sides of a pair are judged against
    the same text.
    """
    cutter = _Cutter()
    document = cutter.task(task, limit // 2)
    # A task that was cut is cut elsewhere in the next turn.
    is_reused = reuse is Reuse.OTHER_ANSWER or (reuse is Reuse.NEXT_TURN and not cutter.cut)
    turn_ends = _turn_ends(document) if is_reused and is_long(task) else ()
    if isinstance(answers, Answer):
        document["answer"] = cutter.answer(answers, limit // 2)
    else:
        share = limit // 2 // len(answers)
        document["answers"] = {letter: cutter.answer(answer, share) for letter, answer in answers.items()}
    return Excerpt(f"{_OPENING_TAG}{_fenced(document)}\n</transcript>", cutter.cut, turn_ends)


def _fenced(value: JsonValue) -> str:
    # JSON lets a slash be escaped, so no text inside can spell the closing tag.
    return _text(value).replace("</", "<\\/").encode(errors="replace").decode()


def _turn_ends(task: _Entry) -> tuple[int, ...]:
    """Finds where each turn of a task ends in the text of a transcript that begins with that task."""
    turns = task["conversation"]
    assert isinstance(turns, list)
    before_turns = _OPENING_TAG + _fenced({**task, "conversation": []}).removesuffix("]}")
    separator = len(", ")
    lengths = [separator + len(_fenced(turn)) for turn in turns]
    return tuple(accumulate(lengths, initial=len(before_turns) - separator))[1:]


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _calls(calls: Sequence[ToolCall]) -> JsonValue:
    # Call ids are left out, because their format would tell the judge which provider answered.
    return [{"name": call.name, "arguments": call.arguments} for call in calls]


def _turn(turn: Turn) -> _Entry:
    entry: _Entry = {"role": turn.role, "text": turn.text}
    if turn.tool_calls:
        entry["tool_calls"] = _calls(turn.tool_calls)
    return entry


def _step(step: Step) -> _Entry:
    entry: _Entry = {"name": step.call.name, "arguments": step.call.arguments, "result": step.result}
    if step.stand_in:
        entry["stand_in"] = True
    return entry


class _Cutter:
    """Fits the parts of a transcript into their budgets, and remembers whether anything was cut."""

    def __init__(self) -> None:
        self.cut = False

    def task(self, task: Task, budget: int) -> _Entry:
        """Fits a task into `budget`, of which its tools get up to a third.

        The first and last turns are always shown, and so are the user's first and last.
        """
        offered: list[_Entry] = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in task.tools
        ]
        tools = self._fit(offered, (), budget // 3)
        user_turns = [index for index, turn in enumerate(task.turns) if turn.role == "user"]
        kept = {0, *user_turns[:1], *user_turns[-1:], len(task.turns) - 1}
        turns = self._fit([_turn(turn) for turn in task.turns], kept, budget - len(_text(tools)))
        return {"tools": tools, "conversation": turns}

    def answer(self, answer: Answer, budget: int) -> _Entry:
        """Fits an answer into `budget`. The final reply may take half, or more if the steps are short."""
        reply: _Entry = {"text": answer.text, "tool_calls": _calls(answer.tool_calls)}
        if answer.outcome in (Outcome.TRUNCATED, Outcome.REFUSED):
            reply["outcome"] = answer.outcome.value
        elif answer.outcome is Outcome.INTERRUPTED:
            reply["outcome"] = _INTERRUPTED
        steps = [_step(step) for step in answer.steps]
        reply = self._clip(reply, max(budget // 2, budget - len(_text(steps))))
        first_and_last = {0, len(steps) - 1}
        return {"steps": self._fit(steps, first_and_last, budget - len(_text(reply))), **reply}

    def _fit(self, entries: Sequence[_Entry], kept: Collection[int], budget: int) -> JsonValue:
        """Fits entries into `budget`: those whose index is in `kept`, then others from the end backwards."""
        if not entries or len(_text(entries)) <= budget:
            return list(entries)
        share = budget // min(len(entries), len(kept) + 2)
        shown = {index: self._clip(entries[index], share) for index in kept}
        room = budget - sum(len(_text(entry)) for entry in shown.values())
        for index in reversed(range(len(entries))):
            if index not in shown:
                entry = self._clip(entries[index], share)
                room -= len(_text(entry))
                if room < 0:
                    break
                shown[index] = entry
        return self._with_gaps_marked(shown, len(entries))

    def _with_gaps_marked(self, shown: Mapping[int, _Entry], total: int) -> JsonValue:
        """Lists the `shown` entries by index, with a note for each run of the `total` that is left out."""
        result: list[JsonValue] = []
        previous = -1
        for index in [*sorted(shown), total]:
            gap = index - previous - 1
            if gap:
                self.cut = True
                result.append({"text": f"[... {gap} entries omitted ...]"})
            if index in shown:
                result.append(shown[index])
            previous = index
        return result

    def _clip(self, entry: _Entry, budget: int) -> _Entry:
        """Cuts the middle out of an entry's longest fields."""
        clipped = dict(entry)
        fields = [(name, _text(value)) for name, value in entry.items()]
        # Short fields go first, so that the room they leave is shared among the longer ones.
        fields.sort(key=lambda field: len(field[1]))
        for position, (name, text) in enumerate(fields):
            share = max(budget // (len(fields) - position), 100)
            if len(text) > share:
                self.cut = True
                # Each half leaves 40 characters of the share for the note between them.
                half = share // 2 - 40
                clipped[name] = (
                    f"{text[:half]}[... {len(text) - 2 * half} characters omitted ...]{text[-half:]}"
                )
            budget -= min(len(text), share)
        return clipped
