"""Deletes the text of a session or a sample, from every table and file that holds it."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from sampler.salt import Salt
from sampler.sampling import digest
from shadow.gate.watermark import BEGINNING
from shadow.suites.forgetting import forget_in_files, tasks_from
from shadow.suites.stored import RUNS
from stats.store.client import Store

# Each has a statement `forget_TABLE`, which takes `samples`, a list of ids.
_TABLES = ("transcripts", "envelopes", "tool_calls", "tool_steps")
_BATCH = 1000


@dataclass(frozen=True, slots=True)
class Deleted:
    # The ids of the samples that the key names, and how many of those still had text.
    samples: list[str]
    had_text: int


@dataclass(frozen=True, slots=True)
class _Sample:
    id: str


@dataclass(frozen=True, slots=True)
class _Text:
    sample: str


async def delete_text(store: Store, data_dir: Path, salt: Salt, key: str) -> Deleted:
    """Returns once the text is gone. The key itself enters no statement that the engine keeps on disk."""
    # Sessions that were stored before there was a salt have the plain digest.
    sessions = [digest(key), salt.session(digest(key))]
    found = await store.fetch(_Sample, "session_samples", sessions=sessions)
    if key.isascii() and key.isalnum():
        found += await store.fetch(_Sample, "known_samples", ids=[key])
    samples = sorted({sample.id for sample in found})
    with_text = set()
    doomed = samples + await _trials_drafted_from(store, samples)
    for start in range(0, len(doomed), _BATCH):
        batch = doomed[start : start + _BATCH]
        texts = await store.fetch(_Text, "transcript_keys", samples=batch, since=BEGINNING)
        with_text |= {text.sample for text in texts}
        for table in _TABLES:
            await store.execute(f"forget_{table}", samples=batch)
    if doomed:
        await store.purge(_TABLES)
    await asyncio.to_thread(forget_in_files, data_dir, samples)
    return Deleted(samples, len(with_text.intersection(samples)))


async def _trials_drafted_from(store: Store, samples: Collection[str]) -> list[str]:
    trials = []
    for summary in (await RUNS.latest(store)).values():
        for task in tasks_from(summary.run, samples):
            trials += [summary.run.sample(task, number) for number in range(summary.run.trials)]
    return trials
