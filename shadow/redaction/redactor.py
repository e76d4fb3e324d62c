"""Replaces personal data and secrets with placeholders, before judges and the store see them."""

import hashlib
import re
import secrets
from collections.abc import Iterator
from dataclasses import replace

from pydantic import JsonValue

from judges.transcript import Answer, Task, ToolCall
from shadow.redaction.settings import RedactionSettings

# Each built-in pattern starts only at a word's edge, and its repeats are bounded or possessive, so a scan
# takes linear time. An escape such as \n, in JSON that a tool returned as text, counts as an edge.
_EDGE = r"(?:(?<![\w\\])|(?<=\\[nrt])|(?<=\\)(?![nrt]))"
# Not the middle of an id, a decimal or a price.
_NUMBER_START = rf"(?=[\d+(]){_EDGE}(?<!\d[-.])(?<![A-Z]-)(?<![#$€£])"
_NUMBER_END = r"(?!\w|[-.]\d)"
_LETTER = r"A-Za-z\u00c0-\u052f"
_GAP = r"[ .\u00a0\u2011-]"

_MAILBOX = rf"[\w{_LETTER}.+-]"
_EMAIL = rf"""(?: (?<!{_MAILBOX})(?<!\\) | (?<=\\[nrt]) | (?<=\\)(?![nrt]) )
    {_MAILBOX}++ (?:'{_MAILBOX}++)? (?:@|%40) (?:[\d{_LETTER}-]{{1,63}}+\.){{1,8}} [{_LETTER}]{{2,24}}
"""
_CARD = rf"""{_NUMBER_START} (?=2[2-7]|[3-6])
    (?: \d{{14,19}} | \d{{4}} (?:{_GAP}\d{{4}}){{3}} | \d{{4}} {_GAP}\d{{6}} {_GAP}\d{{4,5}} ) {_NUMBER_END}
"""
_PHONE = rf"""{_NUMBER_START} (?:
      (?:\+?1{_GAP}?)? (?:\([2-9]\d\d\){_GAP}? | [2-9]\d\d{_GAP}) \d{{3}}{_GAP}\d{{4}}  # North America
    | \+[1-9] (?:{_GAP}?\(?\d\)?){{8,14}}                                             # international
    | \(?0[1-9]\d{{0,3}}\)? (?:[ ]\d{{2,8}}){{1,4}}                                    # national, spaced
) {_NUMBER_END}"""
# Digits that could as well be an order number. They count after a cue, or when already seen as a phone.
_BARE_NUMBER = rf"{_NUMBER_START} \d(?:[ -]?\d){{6,13}} {_NUMBER_END}"
_PHONE_CUE = re.compile(
    r"(?:phone|mobile|whatsapp|\b(?:tel|cell|fax|(?:call|text|reach) me))(?:[\W_]|number|no|is|at|on){0,8}\Z",
    re.IGNORECASE,
)
_KEY_PREFIX = "sk-|sk_|rk_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|xai-|gsk_|hf_|whsec_|AIza"
_API_KEY = rf"""{_EDGE} (?:
      (?:{_KEY_PREFIX}) (?=[a-z_-]{{0,64}}+[A-Z\d]) [\w-]{{16,}}+
    | A[KS]IA[A-Z\d]{{16}}\b
    | (?<!-) eyJ[\w-]{{8,}}+ \.[\w-]{{8,}}+ \.[\w-]*+
    | -----BEGIN[A-Z ]{{1,20}}PRIVATE[ ]KEY----- [\w+/=\s\\]*+ (?:-----END[A-Z ]{{1,20}}PRIVATE[ ]KEY-----)?
)"""
_NAMED_KEY = r"""
    (?i: bearer[ ] | (?:api|secret|access|auth)[ _-]?(?:key|token) [\\"']{0,2} [ ]?[:=][ ]? [\\"']{0,2} )
    (?P<value> (?=[A-Za-z_./+-]{0,64}+\d) [\w./+-]{15,}[\w/+]=*+ )
"""
_SOME_DIGITS = r"\d[\d ().\u00a0\u2011-]{5}"
# Each pattern follows a hint: something quick to look for, without which it cannot match.
_BUILTIN = {
    "email": [("email", "@|%40", _EMAIL)],
    "card": [("card", _SOME_DIGITS, _CARD)],
    "phone": [("phone", _SOME_DIGITS, _PHONE), ("number", _SOME_DIGITS, _BARE_NUMBER)],
    "api_key": [
        ("api_key", f"{_KEY_PREFIX}|AKIA|ASIA|eyJ|PRIVATE", _API_KEY),
        ("api_key", "(?i)bearer|key|token", _NAMED_KEY),
    ],
}
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d[ -]\d\d[ -]\d{4}\b")
_DOUBLED = (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)

_Hinted = list[tuple[str, re.Pattern[str], re.Pattern[str]]]
_Labelled = list[tuple[str, re.Pattern[str]]]


class Redactor:
    def __init__(self, settings: RedactionSettings) -> None:
        self._builtin = [
            (kind, re.compile(hint, re.ASCII), re.compile(pattern, re.ASCII | re.VERBOSE))
            for name in settings.builtin
            for kind, hint, pattern in _BUILTIN[name]
        ]
        self._own = [(label, re.compile(pattern)) for label, pattern in settings.patterns.items()]

    def begin(self) -> "Redaction":
        """For one sample: its task first, then all its answers."""
        return Redaction(self._builtin, self._own)


class Redaction:
    """Gives one value one placeholder. That is a hash under a key which is then forgotten, so unlike a
    counter it does not tell which side said the value first, and it cannot be reversed by guessing."""

    def __init__(self, builtin: _Hinted, own: _Labelled) -> None:
        self.changed = False
        self._builtin, self._own = builtin, own
        self._key = secrets.token_bytes(16)
        self._phones: set[str] = set()

    def task(self, task: Task) -> Task:
        turns = (
            replace(turn, text=self.text(turn.text), tool_calls=tuple(map(self._call, turn.tool_calls)))
            for turn in task.turns
        )
        tools = (
            replace(tool, description=self.text(tool.description), parameters=self.json(tool.parameters))
            for tool in task.tools
        )
        return replace(task, turns=tuple(turns), tools=tuple(tools))

    def answer(self, answer: Answer) -> Answer:
        return replace(
            answer,
            steps=tuple(
                replace(s, call=self._call(s.call), result=self.text(s.result)) for s in answer.steps
            ),
            text=self.text(answer.text),
            tool_calls=tuple(map(self._call, answer.tool_calls)),
            error=answer.error and self.text(answer.error),
        )

    def text(self, text: str) -> str:
        return self._redact(text, cue="")

    def _call(self, call: ToolCall) -> ToolCall:
        return replace(call, arguments=self.json(call.arguments))

    def json(self, value: JsonValue, key: str = "") -> JsonValue:
        match value:
            case dict():
                return {self.text(name): self.json(item, name) for name, item in value.items()}
            case list():
                return [self.json(item, key) for item in value]
            case str() | int() if not isinstance(value, bool):
                redacted = self._redact(str(value), cue=f"{key[-40:]}: ")
                return value if redacted == str(value) else redacted
        return value

    def _redact(self, text: str, cue: str) -> str:
        """`cue` is read as if it came before the text: a field's name says what its value is."""
        found = [
            (start - len(cue), end - len(cue), label, identity)
            for start, end, label, identity in self._builtin_matches(cue + text)
        ]
        for label, pattern in self._own:
            found += [(*_span(m), label, text[slice(*_span(m))]) for m in pattern.finditer(text)]
        pieces, done = [], 0
        for start, end, label, identity in sorted(found, key=lambda match: (match[0], -match[1])):
            if 0 <= start < end and end > done:
                digest = hashlib.blake2s(identity.encode(errors="replace"), key=self._key, digest_size=4)
                pieces += [text[done:start], f"[{label}:{digest.hexdigest()}]"]
                done, self.changed = end, True
        return "".join(pieces) + text[done:]

    def _builtin_matches(self, text: str) -> Iterator[tuple[int, int, str, str]]:
        """Each match's start, end and label, and what is the same in every spelling of its value."""
        for kind, hint, pattern in self._builtin:
            for match in pattern.finditer(text) if hint.search(text) else ():
                start, end = _span(match)
                value = text[start:end]
                if kind == "email":
                    yield start, end, kind, value.lower().replace("%40", "@")
                elif kind == "api_key":
                    yield start, end, kind, value
                elif kind == "card":
                    if _passes_luhn(digits := _digits(value)):
                        yield start, end, kind, digits
                elif phone := self._phone(match, bare=kind == "number"):
                    yield start, end, "phone", phone

    def _phone(self, match: re.Match[str], *, bare: bool) -> str | None:
        digits = _digits(match[0])
        # The last nine are the same with or without a country code or a trunk prefix.
        phone = digits[-9:]
        if _DATE.match(match[0]):
            return None
        if bare and phone not in self._phones:
            if not _PHONE_CUE.search(match.string, max(0, match.start() - 32), match.start()):
                return None
        elif not bare and len(digits) < 10:
            return None
        self._phones.add(phone)
        return phone


def _span(match: re.Match[str]) -> tuple[int, int]:
    return match.span("value" if "value" in match.re.groupindex else 0)


def _digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))


def _passes_luhn(digits: str) -> bool:
    return (sum(map(int, digits[::-2])) + sum(_DOUBLED[int(digit)] for digit in digits[-2::-2])) % 10 == 0
