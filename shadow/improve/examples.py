"""Takes one request from each conversation, leaves out the repeats, and splits what remains in two."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from judges import Task
from shadow.candidates.case import Case
from shadow.config import Config
from shadow.conversations.journal import MemoryJournal
from shadow.conversations.tracker import Tracker
from shadow.core.skips import Skip
from shadow.formats.redaction.redactor import PLACEHOLDER
from shadow.improve.seed import Slot
from shadow.sources.log_files.log import Log
from stats import GateSettings, Linker, Pairs

MOST_CONVERSATIONS = 4000
_MOST_LOGGED_SAMPLES = 100_000
_MOST_TRAINED_ON, _FEWEST_SUCCESSES = 100, 20


@dataclass(frozen=True, slots=True)
class Feedback:
    """What is known of production's answer to a stored sample."""

    # What its user and the people who labelled it said, as sentences.
    notes: tuple[str, ...] = ()
    # Whether the search should be sure to see it.
    is_failure: bool = False


@dataclass(frozen=True, slots=True)
class Example:
    case: Case
    slot: Slot
    feedback: Feedback = Feedback()


@dataclass(frozen=True, slots=True)
class Split:
    """The examples to learn from, to choose the winner by, and to test it on. None is in two of them."""

    training: Sequence[Example]
    validation: Sequence[Example]
    test: Sequence[Example]


def logged_conversations(log: Log) -> Iterator[list[Case]]:
    """Yields a log's conversations in a random order, each up to one of its turns drawn at random."""
    sessions: set[str] = set()
    for unit in log.units(_MOST_LOGGED_SAMPLES):
        drawn = min(unit, key=lambda placed: _rank("turn", placed.id))
        with suppress(Skip):
            case = log.case(drawn)
            # A session that pauses is several units for the gate, but it is one user's words.
            if not case.session or case.session not in sessions:
                sessions.add(case.session)
                yield [*log.earlier_cases(drawn), case]


def stored_conversations(cases: Iterable[Case], gate: GateSettings) -> Iterator[list[Case]]:
    """Yields the conversations among some cases, each up to one of its turns drawn at random."""
    in_order = sorted(cases, key=attrgetter("captured_at"))
    times = np.array([case.captured_at for case in in_order])
    pairs = Pairs(times, np.array([case.session for case in in_order], dtype=object), {}, {})
    linked = Linker(gate).linked(pairs, np.array([case.thread for case in in_order], dtype=object))
    conversations: dict[str, list[Case]] = defaultdict(list)
    for case, label in zip(in_order, linked.sessions, strict=True):
        conversations[label].append(case)
    for turns in conversations.values():
        ranks = [_rank("turn", case.id) for case in turns]
        yield turns[: ranks.index(min(ranks)) + 1]


async def last_turn(conversation: Sequence[Case], config: Config) -> Case:
    """Returns a conversation's last case, with any history that production's server held for it."""
    tracker, case = Tracker(config, MemoryJournal()), conversation[-1]
    if case.request and tracker.is_stateful(case.request):
        for turn in conversation:
            case = await tracker.follow(turn)
    return case


def distinct(examples: Sequence[Example]) -> list[Example]:
    """Leaves out each example that another repeats or continues, and shuffles the rest.

    The order depends on users' words alone, so running the command again draws no new test.
    """
    by_words: dict[str, Example] = {}
    continued: set[str] = set()
    for example in examples:
        *earlier, whole = _digests_so_far(example.case.task)
        continued.update(earlier)
        if whole not in by_words or example.feedback.is_failure:
            by_words[whole] = example
    return [by_words[words] for words in sorted(by_words.keys() - continued)]


def split(shuffled: Sequence[Example], test_size: int, validation_size: int) -> Split:
    """Takes the test from the first half and the search's examples from the second, whatever their sizes.

    Only the training examples are chosen by how production did. They always include successes.
    """
    half = len(shuffled) // 2
    validation, rest = shuffled[half : half + validation_size], shuffled[half + validation_size :]
    failures = [example for example in rest if example.feedback.is_failure][: _MOST_TRAINED_ON // 2]
    others = [example for example in rest if not example.feedback.is_failure]
    wanted = max(len(failures), _FEWEST_SUCCESSES) if failures else _MOST_TRAINED_ON
    return Split([*failures, *others[:wanted]], validation, shuffled[: min(test_size, half)])


def _digests_so_far(task: Task) -> list[str]:
    """Digests what the agent has been told, after each message of a user or a tool.

    The instructions and the agent's replies are left out, since they may differ between two copies of a
    question. So are letter case, spacing and placeholders.
    """
    told = [turn for turn in task.turns if turn.role not in ("system", "assistant")] or task.turns
    digests = [""]
    for turn in told:
        words = "".join(PLACEHOLDER.sub("", turn.text).casefold().split()).rstrip(".!?")
        digests.append(_rank(digests[-1], words))
    return digests[1:] or digests


def _rank(*texts: str) -> str:
    return hashlib.blake2b(repr(texts).encode(), digest_size=16).hexdigest()
