"""Rejects a proposal that copies users' text, loses a variable or is too long, before any model runs it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from judges import Task
from shadow.formats.redaction.redactor import PLACEHOLDER
from shadow.improve.seed import variables_in

# A character of a script that is written without spaces counts as a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u9fff]+")
_TOKEN = re.compile(r"[\w@./-]+")
_LONG_NUMBER = re.compile(r"\d{5,}")
_LETTERS = re.compile(r"[^\W\d_]{3,}")
_INSIDE_A_SENTENCE = re.compile(rf"(?<=[\w,] ){_LETTERS.pattern}")
# So many words in a row are a copy, and so is a user's whole message of at least so many.
_COPIED_RUN, _COPIED_MESSAGE = 8, 4
# A name in so many conversations, and in this share of them, is a term of the trade, such as a product's.
_COMMON, _COMMON_SHARE = 3, 0.1

_Run = tuple[str, ...]


class Screen:
    """Knows the seed, and the users' text that the search works with. What the seed holds is no copy."""

    def __init__(self, seed: str, tasks: Sequence[Task], max_length: int) -> None:
        self._seed, self._max_length = seed, max_length
        self._texts: list[str] = []
        self._messages: set[str] = set()
        self._identifiers: set[str] = set()
        # How many conversations have each word, as it is spelt, and the words that users wrote as names.
        self._spellings: Counter[str] = Counter()
        self._names: set[str] = set()
        self._common = max(_COMMON, _COMMON_SHARE * len(tasks))
        for task in tasks:
            texts = [turn.text for turn in task.turns]
            texts += [str(call.arguments) for turn in task.turns for call in turn.tool_calls]
            self.add(texts)
            self._spellings.update({word for text in texts for word in _LETTERS.findall(text)})
            self._names.update(name for text in texts for name in _names(text))
            for words in (_words(turn.text) for turn in task.turns if turn.role == "user"):
                if _COPIED_MESSAGE <= len(words) < _COPIED_RUN:
                    self._messages.add(_spaced(words))

    def add(self, texts: Iterable[str]) -> None:
        """Notes more text that must not be copied, such as answers that the proposer is shown."""
        for text in texts:
            self._texts.append(_spaced(_words(text)))
            self._identifiers.update(_identifiers(text))

    def objection(self, proposal: str) -> str | None:
        """Says why a proposal is rejected, without quoting any user, or returns None."""
        if not proposal:
            return "it was empty"
        if len(proposal) > self._max_length:
            return f"it had over {self._max_length:,} characters"
        had, has = variables_in(self._seed), variables_in(proposal)
        if any(map(PLACEHOLDER.fullmatch, has - had)):
            return "it copied a redaction's placeholder"
        if had - has:
            return f"it lost {min(had - has)}"
        if had and has - had:
            return "it added a variable"
        if self._copies_words(proposal):
            return "it copied words from an example"
        if self._copies_a_name(proposal):
            return "it copied a name or an identifier from an example"
        return None

    def _copies_words(self, proposal: str) -> bool:
        words, seeds_words = _words(proposal), _words(self._seed)
        text, seeds_text = _spaced(words), _spaced(seeds_words)
        if any(message in text and message not in seeds_text for message in self._messages):
            return True
        new_runs = set(_runs(words)).difference(_runs(seeds_words))
        return any(not new_runs.isdisjoint(_runs(known.split())) for known in self._texts)

    def _copies_a_name(self, proposal: str) -> bool:
        if (_identifiers(proposal) - _identifiers(self._seed)) & self._identifiers:
            return True
        seeds_words = set(_words(self._seed))
        # A capital marks a name inside a sentence, whether that sentence is the proposal's or a user's.
        names = _names(proposal)
        for word in self._names.intersection(_LETTERS.findall(proposal)):
            if word.lower() not in self._spellings:
                names.add(word)
        new_names = [name for name in names if name.casefold() not in seeds_words]
        return any(0 < self._spellings[name] < self._common for name in new_names)


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _spaced(words: Sequence[str]) -> str:
    return f" {' '.join(words)} "


def _runs(words: Sequence[str]) -> Iterator[_Run]:
    return zip(*(words[offset:] for offset in range(_COPIED_RUN)), strict=False)


def _names(text: str) -> set[str]:
    return {word for word in _INSIDE_A_SENTENCE.findall(text) if word.istitle()}


def _identifiers(text: str) -> set[str]:
    """Finds addresses, and tokens of four or more characters with three digits, such as an order's id."""
    tokens = {token.strip("./-").casefold() for token in _TOKEN.findall(text)}
    # A long number may be joined to other text, as in order-10051.
    tokens.update(_LONG_NUMBER.findall(text))
    numbered = {token for token in tokens if len(token) >= 4 and sum(map(str.isdigit, token)) >= 3}
    return numbered | {token for token in tokens if "." in token and ("@" in token or "/" in token)}
