"""Reads what the probes of live traffic have shown about a panel."""

from collections.abc import Sequence
from dataclasses import replace

from shadow.evaluation.prober import assess_probes
from shadow.storage.probes import PROBES, distinct
from stats import Probe, Probing
from stats.store import Store


async def stored_probing(store: Store, panel: str, setup: str, dimensions: Sequence[str]) -> Probing:
    """Sums up the probes of a panel, as its judges are now reached.

    A judge that moves to another address keeps its comparisons. So if it missed defects at the old one, it
    counts as mended at the first probe since.
    """
    by_setup: dict[str, list[Probe]] = {}
    for probe in distinct(await PROBES.about(store, panel)):
        by_setup.setdefault(probe.setup, []).append(probe)
    current = by_setup.pop(setup, [])
    probing = assess_probes(current, dimensions)
    for earlier in by_setup.values():
        before = assess_probes(earlier, dimensions)
        mended_at = before.mended_at
        if before.has_missed:
            last_at = earlier[-1].at
            mended_at = next((probe.at for probe in current if probe.at > last_at), last_at)
        if mended_at:
            probing = replace(probing, mended_at=max(mended_at, probing.mended_at or 0))
    return probing
