"""Asks the judges whether a statement in plain words is true of a transcript, false or unknown."""

import json
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from typing import Annotated, Literal

from pydantic import JsonValue

from judges import Choice, Excerpt, Explained, Finding, JudgeSettings, JudgesUnavailable, Model, Usage, voting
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
    """The judges that vote on assertions, each with its weight in the panel."""

    def __init__(
        self,
        judges: Sequence[JudgeSettings],
        weights: Mapping[str, float],
        on_call: Callable[[str, Usage, bool], None] | None = None,
    ) -> None:
        self._models = {judge.name: Model(judge, on_call) for judge in judges}
        self._weights = {name: max(weights.get(name, 0), 0) for name in self._models}

    async def check(self, statement: str, transcript: Excerpt) -> Finding:
        """Asks judges in turn until the rest could not outvote them. A tie is unknown.

        Raises JudgesUnavailable if every judge that was asked is down.
        """
        if not self._models:
            return Finding(None, "there is no judge. Add [[judges]] to the config")
        quoted = json.dumps(statement, ensure_ascii=False).replace("</", "<\\/")
        messages = [
            {"role": "system", "content": _PROMPT},
            {"role": "user", "content": f"<assertion>\n{quoted}\n</assertion>\n{transcript.text}"},
        ]
        choices: list[Choice] = []
        explanations = []
        judges_down = 0
        for name in voting.by_influence(self._weights, statement):
            if voting.is_decided(choices, self._weights):
                break
            reply = await self._models[name].ask(messages, _SCHEMA, _Ruling.model_validate)
            ruling = reply.value
            if ruling:
                vote = _VOTES[ruling.holds]
                explanations.append(f"{name}: {ruling.holds}. {ruling.explanation}")
            else:
                vote = None
                explanations.append(f"{name} is {reply.problem}")
            choices.append(Choice(name, vote, vote))
            judges_down += reply.down
        if judges_down == len(choices):
            raise JudgesUnavailable(" ".join(f"Judge {explanation}" for explanation in explanations))
        result = voting.win(choices, self._weights)
        return Finding(None if result == 0.5 else result, " ".join(explanations))
