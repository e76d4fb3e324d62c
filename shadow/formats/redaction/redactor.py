"""Replaces personal data and secrets with placeholders, before judges and the store see them."""

import hashlib
import re
import secrets
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial

from pydantic import JsonValue

from judges import Answer, Step, Task, Tool, ToolCall, Turn
from shadow.config.redaction import Kind, RedactionSettings
from shadow.formats.redaction import credentials, emails, identifiers
from shadow.formats.redaction.matches import Finder, Match
from shadow.formats.redaction.phones import PhoneFinder

# Each character becomes one character, so that a place in the plain text is the same place in the original.
_PLAIN_CHARACTERS = {
    **{full_width: full_width - 0xFEE0 for full_width in range(0xFF01, 0xFF5F)},
    **{zero + digit: ord("0") + digit for zero in (0x660, 0x6F0, 0x966) for digit in range(10)},
    **dict.fromkeys((0xA0, 0x2009, 0x202F, 0x3000), ord(" ")),
    **dict.fromkeys((0x2010, 0x2011, 0x2012, 0x2013, 0x2212), ord("-")),
}
# In JSON that a tool returned as text, an escape such as \n ends a word.
_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_LONGEST_FIELD_NAME = 40
_MAX_CLEAN_TEXTS = 50_000

# What a redacted value is replaced with.
PLACEHOLDER = re.compile(r"\[[\w.-]+:[0-9a-f]{8}\]")


class Redactor:
    """The configured kinds and patterns to redact, from which each sample's Redaction is made."""

    def __init__(self, settings: RedactionSettings, known_secrets: Collection[str] = ()) -> None:
        self._kinds = settings.builtin
        # Digests of texts that held nothing. Every turn of a conversation repeats the earlier ones.
        self._clean: set[bytes] = set()
        self._patterns = {
            label: partial(_find_pattern, re.compile(pattern)) for label, pattern in settings.patterns.items()
        }
        if known_secrets:
            longest_first = sorted(known_secrets, key=len, reverse=True)
            self._patterns["own_key"] = partial(
                _find_pattern, re.compile("|".join(map(re.escape, longest_first)))
            )

    def begin(self, key: bytes | None = None) -> "Redaction":
        """Starts the redaction of one sample. Give it the task first, then all the answers.

        With a secret `key`, a value gets the same placeholder in every redaction that has that key.
        """
        # Where two kinds match the same text, the earlier one names it.
        finders: dict[Kind, Finder] = {
            "api_key": credentials.find_keys,
            "password": credentials.find_passwords,
            "email": emails.find_emails,
            "iban": identifiers.find_bank_accounts,
            "national_id": identifiers.find_national_ids,
            "card": identifiers.find_cards,
            "ip_address": identifiers.find_ip_addresses,
            "phone": PhoneFinder(),
        }
        builtin: dict[str, Finder] = {kind: find for kind, find in finders.items() if kind in self._kinds}
        if len(self._clean) > _MAX_CLEAN_TEXTS:
            self._clean.clear()
        return Redaction(builtin, self._patterns, key or secrets.token_bytes(16), self._clean)


class Redaction:
    """The redaction of one sample, in which a value's placeholder is always the same keyed hash of it.

    Unlike a counter, the hash does not reveal which side said the value first. Without the key it cannot be
    reversed by guessing.
    """

    def __init__(
        self, builtin: Mapping[str, Finder], patterns: Mapping[str, Finder], key: bytes, clean: set[bytes]
    ) -> None:
        self._clean = clean
        self._builtin = builtin
        self._patterns = patterns
        self._key = hashlib.sha256(key).digest()

    def task(self, task: Task) -> Task:
        return replace(
            task, turns=tuple(map(self._turn, task.turns)), tools=tuple(map(self._tool, task.tools))
        )

    def answer(self, answer: Answer) -> Answer:
        return replace(
            answer,
            steps=tuple(map(self._step, answer.steps)),
            text=self.text(answer.text),
            tool_calls=tuple(map(self._call, answer.tool_calls)),
            error=answer.error and self.text(answer.error),
        )

    def text(self, text: str) -> str:
        return self._redact(text, lead_in="")

    def json(self, value: JsonValue, field: str = "") -> JsonValue:
        """Redacts names and values. A `field` name says what its value is, as words before it would."""
        match value:
            case dict():
                return {self.text(name): self.json(item, name) for name, item in value.items()}
            case list():
                return [self.json(item, field) for item in value]
            case str() | int() if not isinstance(value, bool):
                redacted = self._redact(str(value), lead_in=f'{field[-_LONGEST_FIELD_NAME:]}: "')
                return value if redacted == str(value) else redacted
        return value

    def _turn(self, turn: Turn) -> Turn:
        return replace(turn, text=self.text(turn.text), tool_calls=tuple(map(self._call, turn.tool_calls)))

    def _tool(self, tool: Tool) -> Tool:
        return replace(tool, description=self.text(tool.description), parameters=self.json(tool.parameters))

    def _step(self, step: Step) -> Step:
        call, via = self._call(step.call), step.via and self._call(step.via)
        return replace(step, call=call, result=self.text(step.result), via=via)

    def _call(self, call: ToolCall) -> ToolCall:
        return replace(call, arguments=self.json(call.arguments))

    def _redact(self, text: str, lead_in: str) -> str:
        """Replaces each match in `text`. The built-in finders see `lead_in` before it, as context."""
        found = sorted(self._find(text, lead_in), key=lambda labelled: (labelled[1].start, -labelled[1].end))
        pieces, copied_to = [], 0
        for label, match in found:
            if 0 <= match.start < match.end and match.end > copied_to:
                pieces += [text[copied_to : match.start], self._placeholder(label, match.identity)]
                copied_to = match.end
        return "".join(pieces) + text[copied_to:]

    def _find(self, text: str, lead_in: str) -> Iterator[tuple[str, Match]]:
        plain = _plain(lead_in + text)
        digest = hashlib.blake2b(plain.encode(errors="surrogatepass"), digest_size=16).digest()
        was_clean, is_clean = digest in self._clean, True
        for label, find in self._builtin.items():
            # What the phone finder finds depends on the sample's other texts too.
            if was_clean and label != "phone":
                continue
            for match in find(plain):
                is_clean = False
                yield label, Match(match.start - len(lead_in), match.end - len(lead_in), match.identity)
        if is_clean:
            self._clean.add(digest)
        for label, find in self._patterns.items():
            for match in find(text):
                yield label, match

    def _placeholder(self, label: str, identity: str) -> str:
        digest = hashlib.blake2s(identity.encode(errors="replace"), key=self._key, digest_size=4)
        return f"[{label}:{digest.hexdigest()}]"


def _plain(text: str) -> str:
    """Converts other scripts' digits, dashes and spaces to ASCII, keeping the text's length."""
    if not text.isascii():
        text = text.translate(_PLAIN_CHARACTERS)
    return _ESCAPED_SPACE.sub("\n\n", text)


def _find_pattern(pattern: re.Pattern[str], text: str) -> Iterator[Match]:
    """Finds a user's own pattern. A group named `value` limits what is replaced."""
    group = "value" if "value" in pattern.groupindex else 0
    for found in pattern.finditer(text):
        yield Match(*found.span(group), found[group] or "")
