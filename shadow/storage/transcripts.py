"""Tasks, answers and scorecards as the store keeps them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import TypeAdapter

from judges import Answer, Scorecard, Task
from shadow.storage.history import with_history
from shadow.storage.queries import sql
from stats.store import PRODUCTION, JudgementRow, Row, Store, TranscriptRow

_TASK, _ANSWER, _SCORECARD = TypeAdapter(Task), TypeAdapter(Answer), TypeAdapter(Scorecard)


@dataclass(frozen=True, slots=True)
class Transcript:
    """One side's redacted answer to a task, with its scorecard."""

    task: Task
    answer: Answer
    scorecard: Scorecard
    # Whether a candidate's task differs from production's, by the history of its own conversation.
    has_own_task: bool = False

    def rows(self, captured_at: datetime, sample: str, side: str) -> list[Row]:
        """Returns the transcript's row and one row for each judgement. A task is stored only once."""
        task = _TASK.dump_json(self.task).decode() if side == PRODUCTION or self.has_own_task else ""
        answer, scorecard = _ANSWER.dump_json(self.answer), _SCORECARD.dump_json(self.scorecard)
        rows: list[Row] = [
            TranscriptRow(captured_at, sample, side, task, answer.decode(), scorecard.decode())
        ]
        for position, judgement in enumerate(self.scorecard.judgements):
            rows.append(
                JudgementRow(
                    captured_at,
                    sample,
                    side,
                    judge=judgement.judge,
                    position=position,
                    scores=judgement.scores,
                    confidence=judgement.confidence or "",
                    abstained=judgement.abstention is not None,
                    audited=self.scorecard.audited,
                )
            )
        return rows


async def read(
    store: Store, samples: Sequence[tuple[datetime, str]], sides: Collection[str] = ()
) -> dict[tuple[str, str], Transcript]:
    """Reads the transcripts of production and of `sides`, by (sample, side).

    Samples are given as (capture time, id). What has expired or was forgotten is absent.
    """
    if not samples:
        return {}
    times, ids = zip(*samples, strict=True)
    rows = await store.fetch(
        TranscriptRow,
        sql("transcripts"),
        since=min(times),
        until=max(times),
        days=store.settings.transcript_days,
        samples=list(ids),
        sides=[PRODUCTION, *sides],
    )
    rows = await with_history(store, rows)
    tasks = {(row.sample, row.side): _TASK.validate_json(row.task) for row in rows if row.task}
    return {
        (row.sample, row.side): Transcript(
            tasks.get((row.sample, row.side), tasks[row.sample, PRODUCTION]),
            _ANSWER.validate_json(row.answer),
            _SCORECARD.validate_json(row.scorecard),
            has_own_task=bool(row.task) and row.side != PRODUCTION,
        )
        for row in rows
        if (row.sample, PRODUCTION) in tasks
    }
