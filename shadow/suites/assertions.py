"""Statements in plain words, which the judges find true, false or unknown."""

import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Annotated, Literal

from pydantic import JsonValue

from judges import Choice, Excerpt, Explained, Finding, JudgeSettings, JudgesUnavailable, Model, voting
from shadow.suites.fields import AnyCase

_PROMPT = files("shadow.suites").joinpath("prompts/assertion.md").read_text("utf-8")
_VOTES = {"yes": 1, "no": -1, "unknown": None}
_SCHEMA: dict[str, JsonValue] = {
    "type": "object",
    "properties": {"explanation": {"type": "string"}, "holds": {"type": "string", "enum": list(_VOTES)}},
    "required": ["explanation", "holds"],
    "additionalProperties": False,
}


class _Ruling(Explained):
    holds: Annotated[Literal["yes", "no", "unknown"], AnyCase]


class Assertions:
    def __init__(self, judges: Sequence[JudgeSettings], weights: Mapping[str, float]) -> None:
        self._models = {judge.name: Model(judge) for judge in judges}
        self._weights = {name: max(weights.get(name, 0), 0) for name in self._models}

    async def check(self, statement: str, transcript: Excerpt) -> Finding:
        """Asks judges until the rest could not outvote them. A tie is unknown. Raises JudgesUnavailable."""
        if not self._models:
            return Finding(None, "there is no judge. Add [[judges]] to the config")
        quoted = json.dumps(statement, ensure_ascii=False).replace("</", "<\\/")
        messages = [
            {"role": "system", "content": _PROMPT},
            {"role": "user", "content": f"<assertion>\n{quoted}\n</assertion>\n{transcript.text}"},
        ]
        choices: list[Choice] = []
        said, down = [], 0
        for name in voting.by_influence(self._weights, statement):
            if voting.is_decided(choices, self._weights):
                break
            reply = await self._models[name].ask(messages, _SCHEMA, _Ruling.model_validate)
            ruling = reply.value
            vote = _VOTES[ruling.holds] if ruling else None
            choices.append(Choice(name, vote, vote))
            said.append(
                f"{name}: {ruling.holds}. {ruling.explanation}" if ruling else f"{name} is {reply.problem}"
            )
            down += reply.down
        if down == len(choices):
            raise JudgesUnavailable(" ".join(f"Judge {each}" for each in said))
        result = voting.win(choices, self._weights)
        return Finding(None if result == 0.5 else result, " ".join(said))
