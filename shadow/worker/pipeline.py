"""The stages of a live sample under one config: read, ask, score. A reload builds another pipeline."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import structlog

from judges import Answer, JudgesUnavailable, Usage
from sampler import Notice, Request, Salt, Sample
from shadow.candidates.case import Case, Labels
from shadow.candidates.clearance import what_to_choose
from shadow.candidates.control import Controls
from shadow.candidates.factory import open_candidate
from shadow.candidates.paced import PacedCandidate, Reply
from shadow.config import Config
from shadow.conversations.candidate import OwnConversations, no_recordings
from shadow.conversations.journal import Journal
from shadow.conversations.tracker import Tracker
from shadow.core.retry import SharedRetry
from shadow.core.skips import Skip, SkipReason
from shadow.evaluation.evaluator import Answers, Evaluator
from shadow.evaluation.prober import Prober
from shadow.evaluation.results import Evaluation
from shadow.formats import request_options
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.formats.redaction.redactor import Redaction, Redactor
from shadow.gate.comparisons import define_comparison
from shadow.seal.seals import Seals
from shadow.sources.samples import SampleReader
from shadow.storage.comparisons import Comparison
from shadow.storage.probes import StoredProbes
from shadow.storage.refused_routes import Tried
from shadow.storage.request_options import options_row
from shadow.storage.transcripts import Transcript
from shadow.tools.gateway import Gateway
from shadow.tools.recording import Recording
from shadow.worker import telemetry
from shadow.worker.budget import Budget
from stats.store import EnvelopeRow, Store, moment

log = structlog.get_logger()

_JUDGES_PAUSE = 5
# Production's scores wait for the candidates, so a candidate gets only this long to come back, and this
# long for its turn. After that the sample goes to the retry queue.
_RETRY_AT_ONCE_FOR, _LONGEST_WAIT = 2, 30


@dataclass(frozen=True, slots=True)
class _LiveCandidate:
    """A candidate whose calls are charged to the budget, and are given up early on a first try."""

    candidate: PacedCandidate
    conversations: OwnConversations
    budget: Budget
    is_first_try: bool

    async def answer(self, case: Case) -> Answer | Skip:
        settings = self.candidate.settings
        if not self.candidate.clearance.is_granted:
            # Only a retry from before a restart or a reload comes here, and it keeps its place in the queue.
            return Skip(SkipReason.CANDIDATE_SETUP, what_to_choose(settings.name))
        answer = await self.conversations.answer(case, self._send)
        if isinstance(answer, Skip):
            log.warning(
                "candidate_skipped", candidate=settings.name, reason=answer.reason, error=answer.message
            )
        return answer

    async def _send(self, case: Case, *, once: bool, setup: Request | None) -> Reply:
        settings = self.candidate.settings
        send = partial(self.candidate.reply, case, once=once, setup=setup)
        if not self.is_first_try:
            reply = await send(retry_for=0)
        elif settings.allow_server_state:
            # It must get a conversation's turns in order, so none can be left for later.
            reply = await send()
        else:
            reply = await send(
                retry_for=min(settings.retry_for, _RETRY_AT_ONCE_FOR), longest_wait=_LONGEST_WAIT
            )
        if isinstance(answer := reply.result, Answer):
            self.budget.charge("candidate", settings.name, _usage(answer), not answer.outcome.failed)
        return reply


def _usage(answer: Answer) -> Usage:
    """An agent that reports no usage is not free."""
    if answer.has_usage or answer.estimate is None:
        return Usage(1, (answer.input_tokens or 0) + (answer.output_tokens or 0), answer.cost)
    return Usage(1, answer.estimate.tokens, answer.cost or answer.estimate.cost)


class Pipeline:
    def __init__(
        self,
        config: Config,
        budget: Budget,
        salt: Salt,
        journal: Journal,
        seals: Seals,
        store: Store,
        gateway: Gateway | None = None,
    ) -> None:
        replays, recordings = (gateway.replays, gateway.recording) if gateway else (None, no_recordings)
        self.config = config
        self.panel = config.build_panel(on_call=partial(budget.charge, "judge"))
        self._budget, self._salt = budget, salt
        reader, prices, self._redactor = (
            Reader(config.formats),
            Prices(config.prices),
            Redactor(config.redaction, config.candidate_secrets),
        )
        self._samples = SampleReader(reader, prices, self._redactor, config, salt)
        probes = StoredProbes(store, self.panel.fingerprint, self.panel.setup)
        # The page about a failing judge needs this many calls, which thin traffic would be slow to make.
        retry = SharedRetry(JudgesUnavailable, _JUDGES_PAUSE, slow_after=config.alerts.pipeline.min_count)
        self._evaluator = Evaluator(
            self.panel, self._redactor, retry.run, Prober(self.panel, probes, tries_again=True)
        )
        self._candidates = {
            settings.name: open_candidate(settings, reader, prices, replays, seals)
            for settings in config.candidates
        }
        self._tracker = Tracker(config, journal)
        self._conversations = {
            settings.name: OwnConversations(settings, journal, salt, recordings)
            for settings in config.candidates
        }
        self._controls = Controls(config.candidates, reader, prices)
        self._comparisons: dict[str, dict[str, Comparison]] = {}

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for candidate in self._candidates.values():
                await stack.enter_async_context(candidate)
            await stack.enter_async_context(self._controls.connected())
            await self.seek_clearances()
            for name in self._candidates.keys() - self._cleared():
                log.warning("candidate_not_called", candidate=name, error=what_to_choose(name))
            yield

    async def seek_clearances(self) -> None:
        """Asks each candidate that is not yet called whether it has come behind a seal."""
        await asyncio.gather(*(candidate.clearance.seek() for candidate in self._candidates.values()))

    def _cleared(self) -> list[str]:
        """Names the candidates that may be called. A sample leaves no row, not even a skip, for another."""
        return [name for name, candidate in self._candidates.items() if candidate.clearance.is_granted]

    def comparisons(self, production_version: str) -> Mapping[str, Comparison]:
        """Each candidate's comparison, by the candidate's name."""
        if production_version not in self._comparisons:
            self._comparisons[production_version] = {
                candidate.name: define_comparison(self.config, self.panel, candidate, production_version)
                for candidate in self.config.candidates
            }
        cleared = self._cleared()
        return {
            name: replace(comparison, awaits_clearance=name not in cleared)
            for name, comparison in self._comparisons[production_version].items()
        }

    def comparison_ids(self, sample: Sample) -> dict[str, str]:
        return {
            name: comparison.id for name, comparison in self.comparisons(sample.production_version).items()
        }

    def tried(self) -> list[Tried]:
        """Returns the calls that the candidates' seals have refused."""
        return [tried for candidate in self._candidates.values() for tried in candidate.tried()]

    def give_up(self, sample: Sample, reason: SkipReason) -> Evaluation:
        labels = Labels(sample.id, sample.captured_at, self._salt.session_of(sample) or "")
        return Evaluation(labels, skips=dict.fromkeys(self._cleared(), Skip(reason)))

    async def read(self, sample: Sample, recording: Recording) -> Case:
        """Raises Skip where the sample cannot be read."""
        return await self._tracker.follow(await asyncio.to_thread(self._samples.case, sample, recording))

    async def note(self, notice: Notice) -> None:
        await self._tracker.note(notice, self._salt.session_of(notice) or "")

    async def pass_over(self, sample: Sample) -> None:
        """Adds a sample that will not be scored to its conversation, whose later turns depend on it."""
        if await asyncio.to_thread(self._tracker.is_stateful, sample.request):
            with suppress(Skip):
                await self.read(sample, ())

    async def ask(self, case: Case, again: Collection[str] = (), thinned: Collection[str] = ()) -> Answers:
        """Asks every candidate that may be called, or only those that are to be asked `again`.

        The `thinned` are not asked.
        """
        candidates = {
            name: _LiveCandidate(
                self._candidates[name], self._conversations[name], self._budget, is_first_try=not again
            )
            for name in again or self._cleared()
            if name not in thinned
        }
        answers = await self._evaluator.ask(case, candidates)
        if any(isinstance(answer, Answer) for answer in answers.values()):
            telemetry.STAGES.labels("replayed").inc()
        return {**answers, **{name: Skip(SkipReason.THINNED) for name in self._cleared() if name in thinned}}

    async def score(
        self,
        case: Case,
        answers: Answers,
        scored_production: Transcript | None = None,
        unjudged: Collection[str] = (),
    ) -> Evaluation:
        """Waits for as long as all judges are down. Production is always judged, for drift detection."""
        redaction = self._redaction(case.id)
        return await self._evaluator.score(
            case,
            answers,
            redaction=redaction,
            scored_production=scored_production,
            ask_control=self._ask_control,
            unjudged=unjudged,
        )

    async def _ask_control(self, case: Case, candidate: str) -> Answer | None:
        answer = await self._controls.ask(case, candidate)
        if answer:
            self._budget.charge("candidate", candidate, _usage(answer), not answer.outcome.failed)
        return answer

    async def request_options(self, sample: Sample, request: Request) -> EnvelopeRow:
        """`request` is the sample's, with any history that was rebuilt."""
        redaction = self._redaction(sample.id)
        kept = await asyncio.to_thread(request_options.keep, request, self.config.formats, redaction)
        return options_row(kept, moment(sample.captured_at), sample.id, self.config.store.transcript_days)

    def _redaction(self, sample_id: str) -> Redaction:
        """Gives a sample the same placeholders each time, so that a late answer matches the stored task."""
        return self._redactor.begin(self._salt.digest("placeholders", sample_id).encode())
