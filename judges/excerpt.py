"""The transcript as a judge sees it: fenced JSON, within a size limit, with nothing that names a side."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from judges.transcript import Answer, Outcome, Step, Task, ToolCall, Turn

_Entry = dict[str, JsonValue]


@dataclass(frozen=True, slots=True)
class Excerpt:
    text: str
    shortened: bool


def excerpt(task: Task, answers: Answer | Mapping[str, Answer], limit: int) -> Excerpt:
    """One answer, or several by letter, in about `limit` characters.

    The task gets half of them whatever the answers hold, so both sides of a pair are judged against the
    same text.
    """
    cutter = _Cutter()
    document = cutter.task(task, limit // 2)
    if isinstance(answers, Answer):
        document["answer"] = cutter.answer(answers, limit // 2)
    else:
        share = limit // 2 // len(answers)
        document["answers"] = {letter: cutter.answer(each, share) for letter, each in answers.items()}
    # JSON lets a slash be escaped, so no text inside can spell the closing tag.
    body = _text(document).replace("</", "<\\/").encode(errors="replace").decode()
    return Excerpt(f"<transcript>\n{body}\n</transcript>", cutter.cut)


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _calls(calls: Sequence[ToolCall]) -> JsonValue:
    # Without ids: their spelling gives the provider away.
    return [{"name": call.name, "arguments": call.arguments} for call in calls]


def _turn(turn: Turn) -> _Entry:
    entry: _Entry = {"role": turn.role, "text": turn.text}
    return {**entry, "tool_calls": _calls(turn.tool_calls)} if turn.tool_calls else entry


def _step(step: Step) -> _Entry:
    entry: _Entry = {"name": step.call.name, "arguments": step.call.arguments, "result": step.result}
    return {**entry, "stand_in": True} if step.stand_in else entry


class _Cutter:
    """Fits the parts of a transcript into their budgets, and remembers whether anything was cut."""

    def __init__(self) -> None:
        self.cut = False

    def task(self, task: Task, budget: int) -> _Entry:
        offered: list[_Entry] = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in task.tools
        ]
        tools = self._fit(offered, (), budget // 3)
        requests = [index for index, turn in enumerate(task.turns) if turn.role == "user"]
        kept = {0, *requests[:1], *requests[-1:], len(task.turns) - 1}
        turns = self._fit([_turn(turn) for turn in task.turns], kept, budget - len(_text(tools)))
        return {"tools": tools, "conversation": turns}

    def answer(self, answer: Answer, budget: int) -> _Entry:
        end: _Entry = {"text": answer.text, "tool_calls": _calls(answer.tool_calls)}
        if answer.outcome in (Outcome.TRUNCATED, Outcome.REFUSED):
            end["outcome"] = answer.outcome.value
        steps = [_step(step) for step in answer.steps]
        end = self._clip(end, max(budget // 2, budget - len(_text(steps))))
        return {"steps": self._fit(steps, {0, len(steps) - 1}, budget - len(_text(end))), **end}

    def _fit(self, entries: Sequence[_Entry], kept: Collection[int], budget: int) -> JsonValue:
        """The `kept` entries, and as many others as fit, counting back from the end."""
        if not entries or len(_text(entries)) <= budget:
            return list(entries)
        share = budget // min(len(entries), len(kept) + 2)
        shown = {index: self._clip(entries[index], share) for index in kept}
        room = budget - sum(len(_text(entry)) for entry in shown.values())
        for index in reversed(range(len(entries))):
            if index not in shown:
                entry = self._clip(entries[index], share)
                if (room := room - len(_text(entry))) < 0:
                    break
                shown[index] = entry
        result: list[JsonValue] = []
        previous = -1
        for index in [*sorted(shown), len(entries)]:
            if gap := index - previous - 1:
                self.cut = True
                result.append({"text": f"[... {gap} entries omitted ...]"})
            result += [shown[index]] if index in shown else []
            previous = index
        return result

    def _clip(self, entry: _Entry, budget: int) -> _Entry:
        """Cuts the middle out of an entry's longest fields."""
        clipped = dict(entry)
        texts = sorted(((name, _text(value)) for name, value in entry.items()), key=lambda each: len(each[1]))
        for done, (name, text) in enumerate(texts):
            share = max(budget // (len(texts) - done), 100)
            if len(text) > share:
                self.cut = True
                half = share // 2 - 40
                clipped[name] = (
                    f"{text[:half]}[... {len(text) - 2 * half} characters omitted ...]{text[-half:]}"
                )
            budget -= min(len(text), share)
        return clipped
