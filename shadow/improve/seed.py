"""The prompt that the search starts from, and the place that it has in each request."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

from judges import Task
from shadow.config.candidates import Prompt
from shadow.formats.redaction.redactor import PLACEHOLDER, Redactor

# The variables of Jinja and Mustache, str.format and the shell, and printf. A placeholder is treated as one.
_VARIABLE_FORMS = (
    r"\{\{[^{}\n]+\}\}",
    r"\{%[^%\n]+%\}",
    r"\$?\{[A-Za-z_][\w.\[\]]*(?:![rsa])?(?::[^\s{}]+)?\}",
    r"\$[A-Za-z_]\w*",
    r"%\(\w+\)[\d.]*[sdfr]",
    PLACEHOLDER.pattern,
)
_VARIABLE = re.compile(f"({'|'.join(_VARIABLE_FORMS)})")


def variables_in(prompt: str) -> set[str]:
    return set(_VARIABLE.findall(prompt))


@dataclass(frozen=True, slots=True)
class Slot:
    """Where the seed stands in one request, and the values that its variables have there."""

    # With None, a prompt replaces all of the request's instructions.
    passage: str | None
    values: Mapping[str, str]

    def holding(self, prompt: str) -> Prompt:
        return Prompt(_filled(prompt, self.values), self.passage)


class Seed:
    """The user's prompt. `text` is redacted, and so is every prompt of the search until it is `restored`."""

    def __init__(self, original: str, redactor: Redactor) -> None:
        self.original = original
        self.text = redactor.begin().text(original)
        own_slot = _find(self.text, original)
        assert own_slot is not None
        self._hidden = {name: value for name, value in own_slot.values.items() if PLACEHOLDER.fullmatch(name)}
        self.variables = variables_in(self.text) - self._hidden.keys()
        self.whole = Slot(None, self._hidden)

    def restored(self, prompt: str) -> str:
        """Puts back what redaction took out of the seed."""
        return _filled(prompt, self._hidden)

    def slot_in(self, task: Task) -> Slot | None:
        """Finds the seed in a task's instructions, whatever values its variables were given."""
        for turn in task.turns:
            if turn.role != "system":
                continue
            text = turn.text.replace("\r\n", "\n")
            # A log has the seed as it was written, and the store has it redacted.
            if slot := _find(self.original, text) or _find(self.text, text):
                return Slot(slot.passage, {**slot.values, **self._hidden})
        return None

    def is_miscopied_from(self, task: Task) -> bool:
        """Says whether the seed's letters and digits are a part of a task's instructions, but not all."""
        instructions = _letters("".join(turn.text for turn in task.turns if turn.role == "system"))
        own = _letters(self.original)
        return own != instructions and own in instructions


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", unicodedata.normalize("NFKD", text).casefold())


def _filled(prompt: str, values: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda variable: values.get(variable[0], variable[0]), prompt)


def _find(template: str, text: str) -> Slot | None:
    """Finds a template's fixed parts in order. A variable at either end reaches to that end of the text."""
    parts = _VARIABLE.split(template)
    fixed_parts, variables = parts[::2], parts[1::2]
    start = text.find(fixed_parts[0])
    if start < 0:
        return None
    end, values = start + len(fixed_parts[0]), {}
    for position, (variable, following) in enumerate(zip(variables, fixed_parts[1:], strict=True), 1):
        found = (
            _find_ending(following, text, end) if position == len(variables) else text.find(following, end)
        )
        if found < 0:
            return None
        values[variable], end = text[end:found], found + len(following)
    return Slot(text[start:end], values)


def _find_ending(ending: str, text: str, start: int) -> int:
    """Finds a template's last part, if possible at a line's end, since a value may hold a full stop too."""
    if not ending:
        return len(text)
    at_a_lines_end = f"{text}\n".find(f"{ending}\n", start)
    return at_a_lines_end if at_a_lines_end >= 0 else text.find(ending, start)
