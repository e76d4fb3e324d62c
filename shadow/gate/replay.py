"""Replays stored samples to a candidate, scores both sides with today's panel, and asks the gate."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from operator import attrgetter
from statistics import pstdev

import structlog

from judges import Origin, Step
from shadow.candidates.factory import open_candidate
from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.conversations.offline import OfflineConversations
from shadow.core.errors import UserError
from shadow.core.skips import SkipReason
from shadow.evaluation.batch import run_batch
from shadow.evaluation.evaluator import Evaluator
from shadow.evaluation.results import Evaluation
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.formats.redaction.redactor import Redactor
from shadow.gate.batch import batch_verdict, with_warnings
from shadow.gate.writes import checks_writes, stand_in_hosts, unchecked_writes, uncompared_calls
from shadow.seal.seals import Seals
from shadow.sources.stored_samples import StoredSample
from shadow.storage.refused_routes import Tried
from shadow.storage.step_tally import Steps, StepTally
from shadow.tools import offline
from stats import Verdict, counted
from stats.store import PairRow

log = structlog.get_logger()

_SET_UP_FAULTS = (SkipReason.CANDIDATE_UNREACHABLE, SkipReason.CANDIDATE_SETUP)
# The name of these reasons does not say what to change.
_EXPLAINED = (SkipReason.UNTRANSLATABLE, SkipReason.PASSAGE_NOT_FOUND)
# The least share of reused steps to trust, and the most that it may vary between samples.
_LEAST_REUSE, _MOST_SPREAD = 0.5, 0.3


@dataclass(frozen=True, slots=True, kw_only=True)
class Replayed(Verdict):
    version: str
    steps: Steps | None
    # The calls that the candidate's seal refused.
    refused_routes: tuple[Tried, ...] = ()


async def replay_samples(
    samples: Sequence[StoredSample],
    config: Config,
    settings: CandidateSettings,
    on_progress: Callable[[], None],
) -> Replayed:
    """Replays all the samples, and decides once. Raises UserError."""
    evaluator, prices = evaluator_for(config, settings), Prices(config.prices)
    cases = [sample.case(config, prices) for sample in samples]
    rows: list[PairRow] = []
    steps: dict[str, tuple[Step, ...]] = {}

    def keep(evaluation: Evaluation) -> None:
        rows.append(replayed_row(evaluation, settings.name))
        if not rows[-1].skipped:
            steps[evaluation.labels.id] = _at_gateway(evaluation.pairs[settings.name].candidate.answer.steps)
        on_progress()

    async with (
        offline.listening(config) as replays,
        Seals(config) as seals,
        open_candidate(settings, Reader(config.formats), prices, replays, seals) as candidate,
    ):
        await candidate.clearance.require()
        conversations = OfflineConversations(config, candidate)
        followed = [await conversations.follow(case) for case in sorted(cases, key=attrgetter("captured_at"))]
        await run_batch(followed, {settings.name: conversations}, evaluator, keep)

    rows.sort(key=lambda row: row.sample)
    tried = tuple(candidate.tried())
    probes = await evaluator.prober.result()
    answered = [sample for sample in samples if sample.id in steps]
    production_steps = sum(len(_at_gateway(sample.production.steps)) for sample in answered)
    tally = _tally(list(steps.values()), production_steps)
    holds = tuple(unchecked_writes(tally, are_checked=checks_writes(config)))
    verdict = batch_verdict(
        rows, config.gate, evaluator.panel.dimensions, config.zero_tolerance, tried, probes, holds
    )
    warnings = [*tally.warnings(), *_on_reuse(list(steps.values()), tally), *_on_inputs(answered)]
    warnings += uncompared_calls(stand_in_hosts(settings))
    verdict = with_warnings(verdict, warnings, scripted=config.has_scripted_judge)
    return Replayed(
        **{field.name: getattr(verdict, field.name) for field in fields(verdict)},
        version=settings.version,
        steps=tally.steps,
        refused_routes=tried,
    )


def require_scorers(config: Config) -> None:
    if not (config.judges or config.graders):
        raise UserError("Nothing can score the answers. Add --judge MODEL, or judges to the config.")


def evaluator_for(config: Config, candidate: CandidateSettings) -> Evaluator:
    """Builds an evaluator that also hides the keys of a candidate given by flags. Raises UserError."""
    require_scorers(config)
    secrets = config.candidate_secrets | set(candidate.secrets)
    return Evaluator(config.build_panel(), Redactor(config.redaction, secrets))


def replayed_row(evaluation: Evaluation, candidate_name: str) -> PairRow:
    """Returns the pair's numbers. Raises UserError if the candidate is unreachable or wrongly set up."""
    skip = evaluation.skips.get(candidate_name)
    if skip and skip.reason in _SET_UP_FAULTS:
        raise UserError(skip.message)
    if skip and skip.reason in _EXPLAINED:
        _explain_once(skip.reason, skip.message)
    row = evaluation.pair_row(candidate_name)
    # Latency is left out, because production was timed on other machines, under other load.
    production, candidate = dict(row.production_metrics), dict(row.candidate_metrics)
    production.pop("latency", None)
    candidate.pop("latency", None)
    return replace(row, production_metrics=production, candidate_metrics=candidate)


@lru_cache
def _explain_once(reason: SkipReason, message: str) -> None:
    log.warning("candidate_skipped", reason=str(reason), error=message)


def _at_gateway(steps: Sequence[Step]) -> tuple[Step, ...]:
    return tuple(step for step in steps if step.origin is not Origin.REPORTED)


def _tally(answers: Sequence[Sequence[Step]], production_steps: int) -> StepTally:
    origins = Counter(step.origin for steps in answers for step in steps)
    stand_ins = [sum(step.stand_in for step in steps) for steps in answers]
    return StepTally(
        origins[Origin.REUSED],
        origins[Origin.RERUN],
        origins[Origin.DIVERGED],
        sum(stand_ins),
        pairs=len(answers),
        pairs_with_stand_ins=sum(map(bool, stand_ins)),
        production_steps=production_steps,
    )


def _on_reuse(answers: Sequence[Sequence[Step]], tally: StepTally) -> Iterator[str]:
    shares = [sum(step.origin is Origin.REUSED for step in steps) / len(steps) for steps in answers if steps]
    advice = "The recordings say little about this candidate's own path, so confirm it on live traffic."
    if tally.reused < _LEAST_REUSE * tally.total:
        yield f"Only {tally.reused / tally.total:.0%} of steps were reused, too few to trust. {advice}"
    elif shares and (spread := pstdev(shares)) > _MOST_SPREAD:
        yield f"The share of reused steps is unsteady: it varies by {spread:.0%} between samples. {advice}"


def _on_inputs(samples: Sequence[StoredSample]) -> Iterator[str]:
    if redacted := sum(sample.was_redacted for sample in samples):
        yield f"Redaction changed the inputs of {counted(redacted, 'sample')}: production saw real values."
    if left_out := sum(sample.lacks_a_file for sample in samples):
        yield f"In {counted(left_out, 'sample')}, a placeholder took the place of an image or file."
    if any(sample.options is None for sample in samples):
        yield "An export has no request options, such as temperature, so none were sent."
