"""Finds the stage at which an empty or stuck pipeline stops, and says how to get it going."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Literal

from judges import Abstention
from shadow.candidates.clearance import what_to_choose
from shadow.config import Config
from shadow.core.skip_causes import explain
from shadow.core.skips import Cause, SkipReason, cause_of
from shadow.gate.current import current_comparisons
from shadow.gate.watermark import Watermark
from shadow.storage import transcripts
from shadow.storage.comparisons import stored_comparisons
from shadow.storage.counts import SampleCount, count_pairs, count_samples, newest_samples
from shadow.storage.spend import judge_failures, total
from stats import words
from stats.store import Store

if TYPE_CHECKING:
    from shadow.gate.status import Status

# A stage is stuck if none of this many of the newest samples got through it.
RECENT_SAMPLES = 20
# The judges are down once this many calls in a row have failed, within the window.
_FAILED_CALLS, _FAILURE_WINDOW = 3, timedelta(minutes=15)
_LONGEST_BACKLOG = 120

_TEST_JUDGES = "`shadow check` tests each judge, and shows the error."
_ABSTENTION_FIXES = {
    Abstention.UNREADABLE: (
        "Their replies are not the JSON that was asked for. Use a model that can write JSON, or raise the "
        "judge's max_tokens."
    ),
    Abstention.TOO_LONG: "The transcripts do not fit. Use a longer context, or lower panel.transcript_limit.",
    Abstention.REFUSED: "They decline the content. Use a judge whose provider accepts it.",
    Abstention.UNKNOWN: "They reply that they cannot tell. Check the rubric, or use a stronger model.",
}


@dataclass(frozen=True, slots=True)
class Stall:
    """A stage that nothing is getting through, with what is seen there and what to do about it."""

    stage: Literal["seen", "sampled", "queued", "replayed", "judged", "stored"]
    problem: str
    fix: str
    # Whether it keeps samples, and the heartbeats behind them, waiting in the queue.
    holds_queue: bool = False


async def find_stalls(
    store: Store, config: Config, status: "Status", mark: Watermark, newest: Sequence[tuple[datetime, str]]
) -> list[Stall]:
    """Lists what is stuck, judging by the `newest` samples. A stall that follows from another is left out."""
    stalls: list[Stall] = []
    if newest:
        since = min(captured_at for captured_at, _ in newest)
        recent = await count_samples(store, since)
        stalls += await _on_candidates(store, config, mark, since)
        if any(count.unjudged for count in recent) and (scoreless := await scoreless_judges(store)):
            stalls.append(scoreless)
        stalls += _on_drops(recent)
    # While the judges are down, heartbeats wait behind the samples, so the earlier stages look stuck too.
    judges_down = await failing_judges(store, config)
    if judges_down and not any(stall.stage == "judged" for stall in stalls):
        return [judges_down, *stalls]
    return [*_on_intake(config, status), *stalls]


def _on_intake(config: Config, status: "Status") -> Iterator[Stall]:
    """Yields the first stage before the evaluator that is stuck, if any is."""
    stages, backlog = status.stages, status.backlog_seconds
    if backlog is None:
        if not stages.seen:
            problem = "Nothing has come through the queue yet."
            fix = "Start a proxy and an evaluator. `shadow run` starts both."
            yield Stall("queued", problem, fix, holds_queue=True)
    elif backlog > _LONGEST_BACKLOG:
        yield Stall(
            "queued",
            f"Results are {words.duration(backlog)} behind.",
            "Start an evaluator if none is running. If one is, its log says what it waits for. If it only "
            "cannot keep up, raise evaluator.concurrency or lower sampling.rate.",
            holds_queue=True,
        )
    elif not stages.seen and not status.proxies:
        fix = "Start `shadow proxy` or `shadow ingest`, with the same [queue] as the evaluator."
        yield Stall("seen", "No proxy is reporting.", fix)
    elif not stages.seen:
        yield Stall("seen", "No request has arrived.", _where_to_send(config))
    elif not stages.sampled:
        problem = f"None of the {words.counted(stages.seen, 'request')} seen was sampled."
        yield Stall("sampled", problem, _how_to_sample(status))


def _where_to_send(config: Config) -> str:
    if config.ingest and not config.production.url:
        return f"Send traces or logs to the listener, {config.ingest.listen}."
    return f"Point your clients at the proxy, {config.proxy.listen}, in place of production."


def _how_to_sample(status: "Status") -> str:
    if not status.unsampled_routes:
        return "Wait for more requests, or raise sampling.rate."
    busiest = next(iter(status.unsampled_routes))
    return (
        f"The busiest route that sampling.routes leaves out is {busiest}. If that is your agent's, add it. "
        "`shadow status` prints the config."
    )


async def failing_judges(store: Store, config: Config) -> Stall | None:
    """Returns a stall if every recent call to a judge has failed without a reply."""
    failing = await judge_failures(store, datetime.now(UTC) - _FAILURE_WINDOW)
    failed = total(failing)
    if failed.calls < _FAILED_CALLS or failed.tokens:
        return None
    names = [spend.spender for spend in failing]
    variables = {judge.api_key_env for judge in config.judges if judge.name in names and judge.api_key_env}
    key = f"the API key in {', '.join(sorted(variables))}" if variables else "the provider's API key"
    return Stall(
        "judged",
        f"The last {failed.calls:,} calls to the judges ({', '.join(names)}) all failed, so samples are "
        "waiting in the queue.",
        f"Check {key}, the model's name and its address, and restart the evaluator if you change them. "
        + _TEST_JUDGES,
        holds_queue=True,
    )


async def scoreless_judges(store: Store) -> Stall | None:
    """Returns a stall if the judges were asked about the newest answers, and scored none."""
    stored = await transcripts.read(store, await newest_samples(store, RECENT_SAMPLES))
    asked = [side.scorecard for side in stored.values() if side.scorecard.judgements]
    if not asked or any(score for scorecard in asked for score in scorecard.scores.values()):
        return None
    ((cause, _),) = Counter(scorecard.unscored or Abstention.UNKNOWN for scorecard in asked).most_common(1)
    problem = f"The judges gave no score to the last {words.counted(len(asked), 'answer')}."
    return Stall("judged", problem, f"{_ABSTENTION_FIXES.get(cause, '')} {_TEST_JUDGES}".strip())


async def _on_candidates(store: Store, config: Config, mark: Watermark, since: datetime) -> list[Stall]:
    """Returns a stall for each candidate that is not called, or that lost every replay since this time."""
    stalls = []
    current = current_comparisons(await stored_comparisons(store), config, mark.production_versions)
    for comparison in filter(None, current.values()):
        name = comparison.candidate
        if comparison.awaits_clearance:
            stalls.append(
                Stall("replayed", f"{words.candidate(name)} is sent nothing.", what_to_choose(name))
            )
            continue
        counts = Counter({row.reason: row.count for row in await count_pairs(store, comparison.id, since)})
        lost = Counter(
            {reason: count for reason, count in counts.items() if cause_of(reason) is Cause.CANDIDATE}
        )
        if lost and not counts[""]:
            ((reason, _),) = lost.most_common(1)
            replays = words.counted(lost.total(), "replay")
            problem = f"{words.candidate(name)} gave no answer to the last {replays} ({reason})."
            stalls.append(Stall("replayed", problem, explain(reason)))
    return stalls


def _on_drops(recent: Sequence[SampleCount]) -> Iterator[Stall]:
    """Yields a stall if the newest samples were all dropped, and neither by thinning nor by a candidate."""
    dropped = Counter({count.reason: count.count for count in recent})
    for reason in dropped:
        if reason in ("", SkipReason.THINNED) or cause_of(reason) is Cause.CANDIDATE:
            return
    for reason, _ in dropped.most_common(1):
        problem = f"Nothing was stored of the last {words.counted(dropped.total(), 'sample')} ({reason})."
        yield Stall("stored", problem, explain(reason))
