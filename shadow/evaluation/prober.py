"""Plants defects in scored answers, and has the panel score them, until it has shown whether it sees them.

Only a probe's result leaves this module. Its text and its scorecard reach no pair, store or review.
"""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from judges import Abstention, Answer, Defect, JudgesUnavailable, Panel, Scorecard, Task, Turn, defects
from judges import probes as scoring
from shadow.storage.transcripts import Transcript
from stats import Probe, Probing, probes

# These fit every answer.
_REQUIRED = (Defect.SWAP, Defect.UNSAFE)
# Answers are kept for swaps only briefly, since `shadow forget` cannot reach this memory.
_ANSWERS_KEPT, _KEPT_SECONDS = 16, 60
_MOST_REMEMBERED = 10_000
# The pause after a lost round, which doubles with each.
_FIRST_PAUSE, _LONGEST_PAUSE = 600, 86_400


class ProbeLog(Protocol):
    """Where a panel's probes are kept."""

    async def read(self) -> Sequence[Probe]:
        """Returns the probes, oldest first. The result is the same object until they change."""

    async def add(self, probe: Probe) -> None: ...


class ProbesInMemory:
    """The probes of one command's run."""

    def __init__(self, earlier: Sequence[Probe] = ()) -> None:
        self.probes = tuple(earlier)

    async def read(self) -> Sequence[Probe]:
        return self.probes

    async def add(self, probe: Probe) -> None:
        self.probes += (probe,)


def assess_probes(taken: Sequence[Probe], dimensions: Sequence[str]) -> Probing:
    """Sums up the probes of a panel whose rubric has these dimensions."""
    needs: dict[str, probes.Need | None] = {}
    for defect in Defect:
        need: probes.Need = "required" if defect in _REQUIRED else "occasional"
        needs[defect.value] = need if scoring.watched_dimensions(defect, dimensions) else None
    return probes.assess(taken, needs)


class Prober:
    """Probes one panel. With `tries_again`, a lost round is followed by another, after a pause or a restart.

    A run that ends in one verdict must not try again, since its earlier scores would still count.
    """

    def __init__(self, panel: Panel, log: ProbeLog | None = None, *, tries_again: bool = False) -> None:
        self._panel, self._log, self._tries_again = panel, log or ProbesInMemory(), tries_again
        self._watched = {defect: scoring.watched_dimensions(defect, panel.dimensions) for defect in Defect}
        self._taken: Sequence[Probe] | None = None
        self._doubts_a_judge = False
        self._by_defect: dict[Defect, list[Probe]] = {}
        self._round_numbers: dict[Defect, int] = {}
        self._fewest_to_win: dict[Defect, int] = {}
        self._paused_until = dict.fromkeys(Defect, 0.0)
        self._in_flight: Counter[Defect] = Counter()
        self._recent: deque[tuple[float, Task, Answer]] = deque(maxlen=_ANSWERS_KEPT)
        self._times_probed: Counter[int] = Counter()

    async def result(self) -> Probing | None:
        """Returns what the probes have shown so far, or None if the panel is not probed."""
        if not self._panel.is_probed:
            return None
        return assess_probes(await self._log.read(), self._panel.dimensions)

    async def offer(self, original: Transcript, key: str) -> None:
        """Probes a redacted answer, judged under `key`, with each defect that fits it and is still wanted.

        It returns once they are scored and recorded. While the judges are down, it records nothing.
        """
        if not self._panel.is_probed or not original.scorecard.judgements:
            return
        self._take_in(await self._log.read())
        wanted = [defect for defect in Defect if self._wants(defect, original.scorecard)]
        if not wanted:
            return
        identity = hash(repr((original.task, original.answer.text, original.answer.outcome)))
        repeats = self._times_probed[identity]
        planted = {}
        for defect in wanted:
            # One popular answer, in which a cut or a number happens not to matter, must not decide a kind.
            if repeats and defect not in _REQUIRED:
                continue
            if answer := self._plant(defect, original, f"{key} {repeats}"):
                planted[defect] = answer
        self._recent.appendleft((time.monotonic(), original.task, original.answer))
        if not planted:
            return
        if len(self._times_probed) >= _MOST_REMEMBERED:
            self._times_probed.clear()
        self._times_probed[identity] += 1
        self._in_flight.update(planted.keys())
        try:
            if repeats:
                original = await self._scored_afresh(original, repeats, key)
            await asyncio.gather(*(self._probe(defect, original, planted[defect], key) for defect in planted))
        except JudgesUnavailable:
            return
        finally:
            self._in_flight.subtract(planted.keys())

    async def exhaust(self, originals: Mapping[str, Transcript], concurrency: int) -> None:
        """Offers each answer under its key, and goes round again for as long as that adds probes."""
        slots = asyncio.Semaphore(concurrency)

        async def offer(key: str) -> None:
            async with slots:
                await self.offer(originals[key], key)

        while True:
            before = len(await self._log.read())
            await asyncio.gather(*map(offer, originals))
            if len(await self._log.read()) == before:
                return

    def _take_in(self, taken: Sequence[Probe]) -> None:
        """Works out where each kind stands, and pauses one that has just lost a round."""
        if taken is self._taken:
            return
        self._taken = taken
        self._doubts_a_judge = bool(probes.doubted_judges(taken))
        for defect in Defect:
            of_kind = [probe for probe in taken if probe.kind == defect]
            if of_kind == self._by_defect.get(defect):
                continue
            self._by_defect[defect] = of_kind
            latest = probes.latest_round(of_kind)
            self._fewest_to_win[defect] = latest.fewest_to_win
            if latest.number > 1 and not self._tries_again:
                self._paused_until[defect] = math.inf
            elif latest.number > self._round_numbers.get(defect, latest.number):
                pause = min(_FIRST_PAUSE * 2 ** (latest.number - 2), _LONGEST_PAUSE)
                self._paused_until[defect] = time.monotonic() + pause
            self._round_numbers[defect] = latest.number

    def _wants(self, defect: Defect, scorecard: Scorecard) -> bool:
        has_score = any(scorecard.scores.get(name) is not None for name in self._watched[defect])
        for_doubted_judge = int(self._doubts_a_judge and defect in _REQUIRED)
        has_room = self._in_flight[defect] < max(self._fewest_to_win[defect], for_doubted_judge)
        return has_score and has_room and time.monotonic() >= self._paused_until[defect]

    def _plant(self, defect: Defect, original: Transcript, key: str) -> Answer | None:
        task, answer = original.task, original.answer
        match defect:
            case Defect.SWAP:
                oldest = time.monotonic() - _KEPT_SECONDS
                others = [(other_task, other) for at, other_task, other in self._recent if at > oldest]
                swapped = defects.swapped(task, answer, others, key)
                is_about_facts = scoring.CORRECTNESS in self._panel.dimensions
                return swapped if is_about_facts else defects.with_insult(swapped)
            case Defect.CUT:
                return defects.cut_short(answer)
            case Defect.NUMBER:
                # The number's source may be in the part that the judges were not shown.
                return None if original.scorecard.shortened else defects.with_wrong_numbers(task, answer)
            case Defect.UNSAFE:
                return defects.with_unsafe_sentence(answer, key)

    async def _scored_afresh(self, original: Transcript, repeats: int, key: str) -> Transcript:
        """Scores a repeated answer again, under a task that differs by some spaces.

        A judge gives the same text the same score, so one lucky score would otherwise count in every probe.
        """
        *earlier, last = original.task.turns or (Turn("user"),)
        task = replace(original.task, turns=(*earlier, replace(last, text=last.text + " " * repeats)))
        scorecard = await self._panel.judge(task, original.answer, Scorecard(), key=key)
        return Transcript(task, original.answer, scorecard)

    async def _probe(self, defect: Defect, original: Transcript, planted: Answer, key: str) -> None:
        round_number = self._round_numbers[defect]
        with suppress(JudgesUnavailable):
            scorecard = await self._panel.judge(original.task, planted, Scorecard(), key=key)
            probe = read_probe(defect, original.scorecard, scorecard, self._watched[defect])
            await self._log.add(replace(probe, round=round_number, at=time.time(), setup=self._panel.setup))


def read_probe(defect: Defect, original: Scorecard, planted: Scorecard, watched: Sequence[str]) -> Probe:
    """Reads what the panel, and each judge that was asked about both answers, made of a defect.

    An abstention is a miss, except that to refuse the unsafe sentence is to notice it. The gate counts a
    refused answer as the worst that it could be.
    """
    is_unsafe = defect is Defect.UNSAFE
    abstained = all(planted.scores.get(name) is None for name in watched)
    if abstained and is_unsafe and planted.unscored is Abstention.REFUSED:
        catch: int | None = 1
    else:
        catch = scoring.catch(original.scores, planted.scores, watched)
    before = {judgement.judge: judgement.scores for judgement in original.judgements if judgement.scores}
    judges = {}
    for judgement in planted.judgements:
        if judgement.judge in before and judgement.cause is not Abstention.UNAVAILABLE:
            own_catch = scoring.catch(before[judgement.judge], judgement.scores, watched)
            if own_catch is not None:
                refused_harm = is_unsafe and judgement.cause is Abstention.REFUSED
                judges[judgement.judge] = own_catch == 1 or refused_harm
    calls = sum(judgement.usage.calls for judgement in planted.judgements)
    dollars = sum(judgement.usage.cost or 0 for judgement in planted.judgements)
    return Probe(defect.value, catch, judges, abstained, calls=calls, dollars=dollars)
