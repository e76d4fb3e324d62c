"""Hands the drawn pairs to people, blind and in the order drawn, and stores their labels for the gate."""

import asyncio
import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from judges import Answer, Task, draw
from shadow.core.errors import Conflict, InvalidInput, NotFound
from shadow.gate.draws import DrawnPair, draw_log, read_drawn
from shadow.gate.evidence import Evidence
from shadow.gate.gates import Gates
from shadow.labels.blinding import blinded
from shadow.labels.drawing import draw_more
from shadow.storage import transcripts
from shadow.storage.draws import DrawEvent, DrawLog
from stats import People
from stats.store import PRODUCTION, Store, moment

Scores = Mapping[str, int]

# An opened pair is kept for its reviewer this long, and then goes to whoever asks next.
_LEASE_SECONDS = 600
# A skipped pair goes to others at once, and back to the one who skipped it after this long.
_SKIP_SECONDS = 3600
# The most rounds of drawing for one request. A round finds no work if all its pairs are identical.
_MAX_ROUNDS = 20


@dataclass(frozen=True, slots=True)
class BlindPair:
    """A drawn pair as a reviewer sees it. Either side may be `a`. An answer that failed is not scored."""

    ticket: str
    task: Task
    a: Answer
    b: Answer
    dimensions: tuple[str, ...]
    # This reviewer's own scores of "a" and "b", if they have labelled the pair.
    given: Mapping[str, Scores]


@dataclass(frozen=True, slots=True)
class PairProgress:
    """How far the labels have come. Nothing here moves with the side that one label favoured."""

    yours: int
    labels: int
    # An estimate, which is 0 once people have decided, and None if a candidate is too near a margin.
    labels_needed: int | None
    # The tickets of this reviewer's last label, and of the pairs that they skipped and nobody has labelled.
    last: str | None
    skipped: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _Gated:
    """A running comparison that people gate, with its draws."""

    evidence: Evidence
    people: People
    log: DrawLog
    drawn: list[DrawnPair]

    def ticket(self, pair: DrawnPair) -> str:
        return hashlib.blake2b(f"{self.log.name}:{pair.draw.sample}".encode(), digest_size=16).hexdigest()

    def sides(self, pair: DrawnPair) -> dict[str, str]:
        """Returns the side behind each letter."""
        if draw("order", self.log.name, pair.draw.sample) < 0.5:
            return {"a": PRODUCTION, "b": self.log.comparison}
        return {"a": self.log.comparison, "b": PRODUCTION}


class PairReview:
    """The review of drawn pairs, for every running comparison that people gate. Names ignore case."""

    def __init__(self, store: Store, gates: Gates) -> None:
        self._store, self._gates = store, gates
        # Two reviewers who ask at once must get different pairs.
        self._lock = asyncio.Lock()

    async def progress(self, by: str) -> PairProgress | None:
        """Returns the progress over all comparisons that people gate, or None if they gate none."""
        comparisons, by = await self._comparisons(), by.casefold()
        if not comparisons:
            return None
        labelled_at, skipped, labels = {}, [], 0
        for gated in comparisons:
            for pair in gated.drawn:
                labels += bool(pair.labels)
                if pair.labels and pair.labels[0].by == by:
                    labelled_at[gated.ticket(pair)] = pair.labels[0].at
                elif pair.is_open and any(event.by == by for event in pair.of_kind("skip")):
                    skipped.append(gated.ticket(pair))
        estimates = [gated.people.labels_needed for gated in comparisons]
        needed = None if None in estimates else sum(filter(None, estimates))
        last = max(labelled_at, key=labelled_at.__getitem__, default=None)
        return PairProgress(len(labelled_at), labels, needed, last, tuple(skipped))

    async def next_for(self, by: str) -> BlindPair | None:
        """Opens the oldest draw that this person may label, and draws more if there is none."""
        async with self._lock:
            # The comparison with the fewest labels goes first, so that one near its margin starves no other.
            for gated in sorted(await self._comparisons(), key=lambda gated: gated.people.labels):
                if gated.people.labels_needed != 0 and (item := await self._hand_out(gated, by.casefold())):
                    return item
        return None

    async def show(self, ticket: str, by: str) -> BlindPair:
        """Returns the pair behind a ticket. Raises NotFound if it or its text is gone."""
        gated, pair = await self._find(ticket)
        return await self._require_text(gated, pair, by.casefold())

    async def label(self, ticket: str, by: str, scores: Mapping[str, Scores]) -> None:
        """Stores a label, or corrects this person's earlier one. `scores` holds those of "a" and "b".

        Raises NotFound, InvalidInput unless exactly the answers' gated dimensions are scored, or Conflict
        if someone else has labelled the pair.
        """
        async with self._lock:
            (gated, pair), by = await self._find(ticket), by.casefold()
            if pair.labels and pair.labels[0].by != by:
                raise Conflict("Someone else labelled this pair first, and theirs is the label that counts.")
            item = await self._require_text(gated, pair, by)
            for letter, answer in (("a", item.a), ("b", item.b)):
                if answer.outcome.failed and scores[letter]:
                    raise InvalidInput(f"{letter}: this side gave no answer. Leave it unscored.")
                if not answer.outcome.failed and set(scores[letter]) != set(item.dimensions):
                    raise InvalidInput(f"{letter}: score {', '.join(item.dimensions)}, and nothing else.")
            if scores != item.given:
                by_side = {side: scores[letter] for letter, side in gated.sides(pair).items()}
                production, candidate = by_side[PRODUCTION], by_side[gated.log.comparison]
                event = DrawEvent("label", pair.draw.sample, time.time(), by, production, candidate)
                await gated.log.add_event(event)

    async def skip(self, ticket: str, by: str) -> None:
        """Leaves a pair to other people. It keeps its place, so the gate waits for it. Raises NotFound."""
        gated, pair = await self._find(ticket)
        await _record(gated, "skip", pair, by.casefold())

    async def _comparisons(self) -> list[_Gated]:
        found = []
        for comparison in filter(None, (await self._gates.current()).values()):
            if comparison.gate.people.margins:
                assessment = await self._gates.assess(comparison)
                assert assessment.report.people is not None
                log = draw_log(self._store, comparison, assessment.evidence.record)
                found.append(
                    _Gated(assessment.evidence, assessment.report.people, log, await read_drawn(log))
                )
        return found

    async def _find(self, ticket: str) -> tuple[_Gated, DrawnPair]:
        for gated in await self._comparisons():
            for pair in gated.drawn:
                if gated.ticket(pair) == ticket:
                    return gated, pair
        raise NotFound("ticket: that pair's comparison has ended or was restarted. Ask for the next pair.")

    async def _hand_out(self, gated: _Gated, by: str) -> BlindPair | None:
        draws, unseen = [pair.draw for pair in gated.drawn], gated.drawn
        for _ in range(_MAX_ROUNDS):
            for pair in unseen:
                if item := await self._open(gated, pair, by):
                    return item
            more = await draw_more(gated.log, gated.evidence, draws)
            if not more:
                break
            draws += more
            unseen = [DrawnPair(new_draw) for new_draw in more]
        return None

    async def _open(self, gated: _Gated, pair: DrawnPair, by: str) -> BlindPair | None:
        """Opens a pair for this person if they may label it, and puts on record one whose text is gone."""
        if not pair.is_open or not _is_free_for(pair.events, by, time.time()):
            return None
        item = await self._read(gated, pair, by)
        if item:
            await _record(gated, "open", pair, by)
        elif not pair.draw.lost:
            # A lost answer has no text either, but a retry may yet bring it.
            await _record(gated, "gone", pair)
        return item

    async def _require_text(self, gated: _Gated, pair: DrawnPair, by: str) -> BlindPair:
        item = await self._read(gated, pair, by)
        if item is None:
            raise NotFound("ticket: that pair has expired or was forgotten. Ask for the next pair.")
        return item

    async def _read(self, gated: _Gated, pair: DrawnPair, by: str) -> BlindPair | None:
        """Reads and blinds a pair, unless its text is gone or neither side answered."""
        sample, sides = pair.draw.sample, gated.sides(pair)
        captured_at = moment(pair.draw.captured_at)
        texts = await transcripts.read(self._store, [(captured_at, sample)], [gated.log.comparison])
        first, second = texts.get((sample, sides["a"])), texts.get((sample, sides["b"]))
        if not first or not second or (first.answer.outcome.failed and second.answer.outcome.failed):
            return None
        given = {}
        if pair.labels and pair.labels[0].by == by:
            label = pair.labels[-1]
            for letter, side in sides.items():
                given[letter] = label.production if side == PRODUCTION else label.candidate
        answers = blinded(first.answer), blinded(second.answer)
        return BlindPair(gated.ticket(pair), first.task, *answers, tuple(pair.draw.judged), given)


def _is_free_for(events: Sequence[DrawEvent], by: str, now: float) -> bool:
    """Returns whether nobody else holds a pair, and this person has not just skipped it."""
    if any(event.action == "skip" and event.by == by and now < event.at + _SKIP_SECONDS for event in events):
        return False
    if not events or events[-1].action != "open":
        return True
    return events[-1].by == by or now >= events[-1].at + _LEASE_SECONDS


async def _record(
    gated: _Gated, action: Literal["open", "skip", "gone"], pair: DrawnPair, by: str = ""
) -> None:
    await gated.log.add_event(DrawEvent(action, pair.draw.sample, time.time(), by))
