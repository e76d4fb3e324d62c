"""Which answers a filtered list shows, a page at a time."""

import asyncio
import re
import sys
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from shadow.core.errors import InvalidInput
from shadow.core.metrics import scale_in_lists
from shadow.storage.filters import Filters
from shadow.storage.pieces import without_codes
from shadow.storage.queries import sql
from shadow.storage.times import BEGINNING, END, kept_since, milliseconds
from stats import fails_at_worst
from stats.store import PRODUCTION, Store, moment

# Text has no index, so one request searches a stretch of this many transcripts, and its cursor goes on.
SEARCHED = 20_000
# Ranks are whole numbers, so that a cursor holds one exactly. These are the ranks of a difference of 1.
_RANK_OF_A_POINT, _RANK_OF_AN_AMOUNT = 10**4, 10**9
_TOP_RANK = 2**63 - 1
_TICK = timedelta(milliseconds=1)
_CURSOR = re.compile(r"([ab])_(-?\d{1,19})_([0-7]?\d{1,12})_([0-7]?\d{1,12})_([0-7]?\d{1,12})_(.*)")
# Where the JSON of a tool call comes apart into keys with their values, whose order is not kept.
_BETWEEN_FIELDS = re.compile(r'[{}]|,\s*(?=")')
_POINT_ZERO = re.compile(r"(?<=\d)\.0\b")


@dataclass(frozen=True, slots=True)
class Key:
    """A place in a list. `rank` says how far the answer is from production's, where that is the order."""

    rank: int
    captured_at: datetime
    sample: str


_TOP = Key(_TOP_RANK, END, "")


@dataclass(frozen=True, slots=True)
class Cursor:
    """Where a page begins: after a key, or before it. A search also keeps to one stretch of capture times."""

    key: Key = _TOP
    backwards: bool = False
    since: datetime = BEGINNING
    until: datetime = END

    def encode(self) -> str:
        times = map(milliseconds, (self.key.captured_at, self.since, self.until))
        return "_".join(map(str, ["b" if self.backwards else "a", self.key.rank, *times, self.key.sample]))

    @classmethod
    def decode(cls, text: str) -> Self:
        """Raises InvalidInput."""
        match = _CURSOR.fullmatch(text)
        if not match or abs(int(match[2])) > _TOP_RANK:
            raise InvalidInput("cursor: pass a reply's `next` or `previous` as it is, or leave it out.")
        at, since, until = (moment(int(digits) / 1000) for digits in match.group(3, 4, 5))
        return cls(Key(int(match[2]), at, match[6]), match[1] == "b", since, until)


@dataclass(frozen=True, slots=True)
class Count:
    """How many answers match, and how many of them come before the page."""

    total: int
    before: int


@dataclass(frozen=True, slots=True)
class Found:
    """The keys on one page, and the cursors of its neighbours.

    A search that did not cover every transcript went from `searched_from` back to `searched_to`.
    """

    keys: list[Key]
    next: str | None
    previous: str | None
    count: Count | None
    searched_from: datetime | None
    searched_to: datetime | None


@dataclass(frozen=True, slots=True)
class _Reach:
    at: datetime


@dataclass(frozen=True, slots=True)
class _Around:
    total: int
    above: int
    below: int


async def find(store: Store, side: str, given: Filters) -> Found:
    """Finds one page of a side's answers that pass the filters. Raises InvalidInput for a bad cursor."""
    cursor = Cursor.decode(given.cursor) if given.cursor else Cursor()
    if given.text:
        given = given.model_copy(update={"since": max(given.since, kept_since(store))})
        cursor = await _within_reach(store, given, cursor)
    values = _bound_values(side, given, cursor)
    keys, count = await asyncio.gather(_read_keys(store, given, cursor, values), _count(store, given, values))

    has_more = len(keys) > given.limit
    keys = keys[: given.limit]
    has_next, has_previous = has_more, cursor.key != _TOP
    if cursor.backwards:
        keys.reverse()
        has_next, has_previous = True, has_more
    following = previous = None
    if keys and has_previous:
        previous = replace(cursor, key=keys[0], backwards=True)
    if keys and has_next:
        following = replace(cursor, key=keys[-1], backwards=False)
    elif cursor.since > given.since:
        following = Cursor(until=cursor.since - _TICK)
    return Found(
        keys,
        next=following.encode() if following else None,
        previous=previous.encode() if previous else None,
        count=_place(count, cursor, len(keys)) if count else None,
        searched_from=cursor.until if cursor.until < END else None,
        searched_to=cursor.since if cursor.since > given.since else None,
    )


async def _within_reach(store: Store, given: Filters, cursor: Cursor) -> Cursor:
    """Cuts a new stretch of a search down to as many transcripts as one request reads."""
    if cursor.since > BEGINNING:
        return cursor
    until = min(given.until, cursor.until)
    rows = await store.fetch(_Reach, sql("transcripts_reach"), since=given.since, until=until, count=SEARCHED)
    return replace(cursor, since=rows[0].at if rows else given.since)


async def _read_keys(store: Store, given: Filters, cursor: Cursor, values: dict[str, object]) -> list[Key]:
    """Reads a page's keys and one more, nearest to the cursor first."""
    if given.order == "newest":
        # With these bounds the engine reads from the cursor on, and not from the end of the table.
        at = cursor.key.captured_at
        if cursor.backwards:
            values = values | {"since": max(at, given.since)}
        else:
            values = values | {"until": min(at, given.until, cursor.until)}
    query = _of_matching(given, "answers_before" if cursor.backwards else "answers_after")
    return await store.fetch(Key, query, **values, limit=given.limit + 1)


async def _count(store: Store, given: Filters, values: dict[str, object]) -> _Around | None:
    if not given.count:
        return None
    (around,) = await store.fetch(_Around, _of_matching(given, "answers_count"), **values)
    return around


def _place(around: _Around, cursor: Cursor, shown: int) -> Count:
    before = around.above - shown if cursor.backwards else around.total - around.below
    return Count(around.total, max(before, 0))


def _of_matching(given: Filters, query: str) -> str:
    """Returns a query with the definition of `matching`, which it reads, in front."""
    answers = "answers_by_metric" if given.metric else "answers_by_quality"
    definitions = ",\n".join(map(sql, ["answers_with_text", answers, "answers_matching"]))
    return f"WITH\n{definitions}\n{sql(query)}"


def _bound_values(side: str, given: Filters, cursor: Cursor) -> dict[str, object]:
    slice_name, _, slice_value = given.slice.partition("=")
    return {
        "side": side,
        "since": max(given.since, cursor.since),
        "until": min(given.until, cursor.until),
        "rank": cursor.key.rank,
        "at": cursor.key.captured_at,
        "sample": cursor.key.sample,
        "is_bounded": given.at_least is not None or given.at_most is not None,
        "at_least": -sys.float_info.max if given.at_least is None else given.at_least,
        "at_most": sys.float_info.max if given.at_most is None else given.at_most,
        "outcome": str(given.outcome or ""),
        "score": given.score or 0,
        "slice": slice_name,
        "label": slice_value,
        **given.model_dump(include={"metric", "unscored", "category", "grader", "skipped", "lost"}),
        **_ranking(side, given),
        **_search_terms(given.text),
    }


def _ranking(side: str, given: Filters) -> dict[str, object]:
    """Says how the difference from production in the metric becomes a rank, and which ranks are listed."""
    scale = scale_in_lists(given.metric)
    step = _RANK_OF_AN_AMOUNT if scale.kind == "amount" else _RANK_OF_A_POINT
    worse = scale.worsening
    direction = {"newest": 0, "ranked": worse, "worst": worse, "best": -worse}[given.order]
    # Production's answers alone are ranked against a perfect one, which none is better than.
    needs_no_lead = side == PRODUCTION and given.order == "best"
    return {
        "sign": direction * step,
        "keeps_all": given.order in ("newest", "ranked"),
        "least_rank": -_TOP_RANK if needs_no_lead else 1,
        "reference": scale.best,
        "failed_value": scale.worst if scale.kind != "amount" and fails_at_worst(given.metric) else None,
    }


def _search_terms(text: str) -> dict[str, object]:
    """Says what a transcript must hold, and what a message must that a conversation's turns share."""
    shared, codes = without_codes(text)
    shared_terms = {f"shared_{name}": terms for name, terms in _terms_of(shared).items()}
    return {**_terms_of(text), **shared_terms, "codes": "".join(codes)}


def _terms_of(text: str) -> dict[str, object]:
    """Splits a text into what the raw JSON must hold, and what a tool call must."""
    # The engine writes 89.0 as 89.
    as_stored = _POINT_ZERO.sub("", text)
    fragments = ["".join(fragment.split()) for fragment in _BETWEEN_FIELDS.split(as_stored)]
    return {
        "text": text,
        "words": list(set(re.findall(r"\w+", as_stored))),
        "fragments": list(set(filter(None, fragments))) or [text],
    }
