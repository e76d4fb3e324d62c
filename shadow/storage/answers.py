"""Finds stored answers that still have their text, for people to label."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from shadow.storage.queries import sql
from shadow.storage.times import kept_since
from stats.store import Store


@dataclass(frozen=True, slots=True)
class AnswerKey:
    """One side's answer to a sample. `side` is "production" or a comparison's id."""

    captured_at: datetime
    sample: str
    side: str


class ReviewReason(StrEnum):
    """Why an answer is worth a person's review. Each value is the name of its query."""

    DOUBTED_BY_JUDGES = "review_doubts"
    THUMBED = "review_thumbs"
    RANDOM = "review_random"


async def answers_to_review(store: Store, reason: ReviewReason, limit: int) -> list[AnswerKey]:
    """Lists the unlabelled answers that are worth a review for this reason."""
    return await store.fetch(AnswerKey, sql(reason), since=kept_since(store), limit=limit)


async def answers_of_samples(store: Store, samples: Sequence[str], since: datetime) -> list[AnswerKey]:
    return await store.fetch(AnswerKey, sql("transcript_keys"), samples=list(samples), since=since)


async def known_sides(store: Store, samples: Sequence[str]) -> list[AnswerKey]:
    """Lists every side that answered these samples, whether or not its text is still kept."""
    return await store.fetch(AnswerKey, sql("known_sides"), samples=list(samples))


async def answers_captured_at(store: Store, at: datetime) -> list[AnswerKey]:
    return await store.fetch(AnswerKey, sql("transcripts_at"), at=at)
