"""Deletes the text of a session or a sample, from every table and file that holds it."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from sampler import Salt, digest
from shadow.storage.forgetting import delete_stored_text
from shadow.storage.samples import known_samples, samples_of_sessions
from shadow.suites.forgetting import forget_in_files, tasks_from
from shadow.suites.stored import RUNS
from stats.store import Store


@dataclass(frozen=True, slots=True)
class Deleted:
    """What a deletion found under its key."""

    # The ids of the samples that the key names, and how many of those still had text.
    samples: list[str]
    had_text: int


async def delete_text(store: Store, data_dir: Path, salt: Salt, key: str) -> Deleted:
    """Delete the text of the session or sample that `key` names, and return once it is gone.

    The key itself appears in no statement that the database keeps on disk.
    """
    # Sessions that were stored before there was a salt have the plain digest.
    sessions = [digest(key), salt.session(digest(key))]
    found = await samples_of_sessions(store, sessions)
    if key.isascii() and key.isalnum():
        found |= await known_samples(store, [key])
    samples = sorted(found)
    with_text = await delete_stored_text(store, samples + await _trials_drafted_from(store, samples))
    await asyncio.to_thread(forget_in_files, data_dir, samples)
    return Deleted(samples, len(with_text.intersection(samples)))


async def _trials_drafted_from(store: Store, samples: Collection[str]) -> list[str]:
    """Return the sample ids of the suite trials whose tasks were drafted from these samples."""
    trials = []
    for summary in (await RUNS.latest(store)).values():
        for task in tasks_from(summary.run, samples):
            trials += [summary.run.sample(task, number) for number in range(summary.run.trials)]
    return trials
