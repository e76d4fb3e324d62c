"""Replays a log's units in their random order, and stops at the first look that gives a verdict."""

import hashlib
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from itertools import chain, islice
from pathlib import Path
from typing import Protocol

from sampler import Salt
from shadow.candidates.case import Case, Labels
from shadow.candidates.control import Controls
from shadow.candidates.factory import open_candidate
from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.conversations.offline import OfflineConversations
from shadow.core.skips import Skip, SkipReason
from shadow.evaluation.batch import CONCURRENCY, for_each, judges_explained
from shadow.evaluation.prober import Prober, assess_probes
from shadow.evaluation.results import Evaluation
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.gate.batch import with_warnings
from shadow.gate.comparisons import define_comparison
from shadow.gate.log_replay.estimate import preview
from shadow.gate.log_replay.kept import KeptPair
from shadow.gate.log_replay.resume import ResumeLog
from shadow.gate.log_replay.verdicts import verdict_so_far
from shadow.gate.replay import Replayed, evaluator_for, replayed_row
from shadow.gate.report import REBUILT_WARNING
from shadow.gate.writes import uncompared_calls
from shadow.seal.seals import Seals
from shadow.sources.log_files.log import Log
from shadow.storage.comparisons import Comparison
from shadow.storage.log_index import Placed
from shadow.storage.refused_routes import Tried
from shadow.tools import offline
from stats import Decision, Pace, Verdict, counted, pace_for
from stats.store import PairRow, moment

_PREVIEWED = 500
# The gate looks again after this many more units, or after this share more if that is larger.
_UNITS_BETWEEN_LOOKS, _GROWTH_BETWEEN_LOOKS = 20, 0.05
_KEPT_TOGETHER = 200


class Keeper(Protocol):
    """The way to the store for `--keep`. Both methods raise UserError."""

    async def add_pairs(self, replay: str, pairs: Sequence[KeptPair]) -> None: ...

    async def add_verdict(self, comparison: Comparison, verdict: Verdict) -> None: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    files: Sequence[Path]
    limit: int
    # Whether to ignore what an interrupted run has finished.
    fresh: bool = False
    keeper: Keeper | None = None


class _Decided(Exception):
    """Raised to stop the work in flight, once the verdict is in."""


class LogReplay:
    """One candidate's replay of a log that has been read. Nothing is sent before `run`. Raises UserError."""

    def __init__(
        self, log: Log, config: Config, settings: CandidateSettings, salt: Salt, options: Options
    ) -> None:
        self._log, self._config, self._settings, self._salt = log, config, settings, salt
        self._keeper = options.keeper
        self._evaluator = evaluator_for(config, settings)
        self._controls = Controls([settings], Reader(config.formats), Prices(config.prices))
        self._units = log.units(options.limit)
        self._positions = {placed.id: position for position, placed in enumerate(chain(*self._units))}
        self.preview = preview(islice(self._readable_cases(), _PREVIEWED), config, settings)

        live = define_comparison(config, self._evaluator.panel, settings, "")
        identity = _digest(live.id, live.probed_setup or "", _setup(config, settings, options))
        self._resume = ResumeLog(config.data_dir / "replays" / f"{identity}.jsonl", fresh=options.fresh)
        self._evaluator.prober = Prober(self._evaluator.panel, self._resume)
        self.comparison = replace(
            live,
            id=_digest(identity, repr(self._resume.started_at)),
            production_version="as logged",
            # Versions are compared only under one panel, and a log's means are not those of live traffic.
            panel=_digest(live.panel, *self._positions),
            log=options.files[0].name.encode(errors="replace").decode(),
        )
        self._rows = {key: row for key, row in self._resume.earlier.items() if key in self._positions}
        self.planned, self.resumed = len(self._positions), len(self._rows)
        self._to_keep: dict[str, KeptPair] = {}
        self._tried: Callable[[], list[Tried]] = list
        # The start of the order that has no gap: its samples, and how many units those are.
        self._finished: list[tuple[Placed, PairRow]] = []
        self._finished_units, self._next_look = 0, _UNITS_BETWEEN_LOOKS
        self._is_decided = self._is_keeping = False
        self._pace = Pace.JUDGED

    async def run(self, on_sample: Callable[[], None] = lambda: None) -> Replayed:
        """Replays until the gate promotes or blocks, or the samples run out."""
        config = self._config
        if self._keeper:
            # A store that cannot be reached should show before anything is spent.
            await self._keeper.add_pairs(self.comparison.id, [])
        async with (
            offline.listening(config) as replays,
            Seals(config) as seals,
            open_candidate(
                self._settings, Reader(config.formats), Prices(config.prices), replays, seals
            ) as candidate,
            self._controls.connected(),
        ):
            await candidate.clearance.require()
            self._tried = candidate.tried
            own_ids = Salt(secrets.token_hex())

            async def replay_unit(unit: Sequence[Placed]) -> None:
                conversations = OfflineConversations(config, candidate, own_ids)
                is_judged = self._is_judged(unit)
                for placed in unit:
                    if placed.id not in self._rows:
                        self._record(placed, await self._evaluate(placed, conversations, is_judged))
                        on_sample()
                self._advance()
                if len(self._to_keep) >= _KEPT_TOGETHER and not self._is_keeping:
                    await self._keep_finished()

            try:
                with suppress(_Decided), judges_explained():
                    self._advance()
                    await for_each(self._units, replay_unit, CONCURRENCY)
            finally:
                await self._keep_finished()

        verdict = self._verdict()
        verdict = with_warnings(verdict, list(self._warnings(verdict)), scripted=config.has_scripted_judge)
        if self._keeper:
            await self._keeper.add_verdict(self.comparison, verdict)
        self._resume.finish()
        figures = {field.name: getattr(verdict, field.name) for field in fields(verdict)}
        return Replayed(
            **figures, version=self._settings.version, steps=None, refused_routes=tuple(candidate.tried())
        )

    def _readable_cases(self) -> Iterator[Case]:
        for placed in chain(*self._units):
            with suppress(Skip):
                yield self._log.case(placed)

    def _is_judged(self, unit: Sequence[Placed]) -> bool:
        """Says whether a unit that is about to begin needs the judges. A resumed one goes on as it began.

        The order is random, so the candidate cannot get worse along it, and no trickle has to watch for that.
        """
        begun = [self._rows[placed.id] for placed in unit if placed.id in self._rows]
        if begun:
            return not any("unjudged" in row.candidate_metrics for row in begun)
        return self._pace is not Pace.UNJUDGED

    async def _evaluate(
        self, placed: Placed, conversations: OfflineConversations, is_judged: bool
    ) -> Evaluation:
        name = self._settings.name
        try:
            case = await conversations.follow(self._log.case(placed), self._log.earlier_cases(placed))
        except Skip as skip:
            return Evaluation(Labels(placed.id), skips={name: skip})
        answers = await self._evaluator.ask(case, {name: conversations})
        return await self._evaluator.score(
            case,
            answers,
            ask_control=self._controls.ask,
            unjudged=() if is_judged else [name],
            judge_production=is_judged,
        )

    def _record(self, placed: Placed, evaluation: Evaluation) -> None:
        row = replace(
            replayed_row(evaluation, self._settings.name),
            # The store orders pairs by time and expires their text by it, so they take the replay's own.
            captured_at=moment(int(self._resume.started_at) + self._positions[placed.id] / 1000),
            session=evaluation.labels.session or self._salt.digest("unit", placed.unit),
            thread="",
        )
        self._rows[placed.id] = row
        if self._keeper:
            pair = evaluation.pairs.get(self._settings.name)
            self._to_keep[placed.id] = KeptPair(row, evaluation.production, pair.candidate if pair else None)
        else:
            self._write_down([row])

    def _write_down(self, rows: Sequence[PairRow]) -> None:
        """Adds rows to the resume log, except those for which another try may get an answer."""
        self._resume.append(row for row in rows if not (row.skipped and SkipReason(row.skipped).may_pass))

    async def _keep_finished(self) -> None:
        """Stores the pairs that the verdict rests on. The resume log has no text, so it gets them after."""
        pairs = [pair for key, pair in self._to_keep.items() if self._positions[key] < len(self._finished)]
        if not (self._keeper and pairs):
            return
        self._is_keeping = True
        try:
            await self._keeper.add_pairs(self.comparison.id, pairs)
        finally:
            self._is_keeping = False
        self._write_down([pair.row for pair in pairs])
        for pair in pairs:
            del self._to_keep[pair.row.sample]

    def _advance(self) -> None:
        """Takes in finished units up to the first gap. Raises _Decided at a look that gives a verdict.

        Reading past a gap would favour quick answers. Looks fall on the same units in every run.
        """
        while not self._is_decided and self._finished_units < len(self._units):
            unit = self._units[self._finished_units]
            if not all(placed.id in self._rows for placed in unit):
                return
            self._finished += [(placed, self._rows[placed.id]) for placed in unit]
            self._finished_units += 1
            if self._finished_units == self._next_look:
                self._next_look += max(_UNITS_BETWEEN_LOOKS, int(_GROWTH_BETWEEN_LOOKS * self._next_look))
                verdict = self._verdict()
                self._is_decided, self._pace = _is_final(verdict), pace_for(verdict)
        if self._is_decided:
            raise _Decided

    def _verdict(self) -> Verdict:
        panel = self._evaluator.panel
        probes = assess_probes(self._resume.probes, panel.dimensions) if panel.is_probed else None
        return verdict_so_far(
            self._finished, self._log, self.comparison, self.preview.shares, self._tried(), probes
        )

    def _warnings(self, verdict: Verdict) -> Iterator[str]:
        if not _is_final(verdict):
            if self.planned < self._log.samples:
                yield f"--limit ended the replay after {self.planned:,} of {self._log.samples:,} samples."
            else:
                yield f"The log has only {counted(self.planned, 'sample')}. A longer one may give a verdict."
        if self._log.is_rebuilt:
            yield REBUILT_WARNING
        if self._config.tools:
            yield "A log has no recordings of tools, so none of production's results could be reused."
        yield from uncompared_calls(self.comparison.stand_in_hosts)


def _setup(config: Config, settings: CandidateSettings, options: Options) -> str:
    """Describes all that decides a pair's numbers, and that a comparison's id leaves out."""
    sections = config.model_dump_json(include={"formats", "redaction", "prices", "gate"})
    files = sorted(str(file.resolve()) for file in options.files)
    return repr([sections, settings.model_dump_json(), files, options.keeper is not None])


def _digest(*texts: str) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:16]


def _is_final(verdict: Verdict) -> bool:
    """Returns whether more pairs would change nothing. They never bring people's labels."""
    only_labels_are_missing = [hold.code for hold in verdict.holds] == ["no_labels"]
    return verdict.verdict is not Decision.COLLECTING or only_labels_are_missing
