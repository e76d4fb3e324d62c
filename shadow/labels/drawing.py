"""Makes a comparison's next draws, and records with each what the gate will need to read it."""

from collections.abc import Mapping, Sequence

import numpy as np

from shadow.gate.evidence import Evidence
from shadow.storage.draws import Draw, DrawLog
from shadow.storage.times import kept_since
from stats import Floats, Pairs, draw_groups

# Draws are made only as people need them, so that each can come from all the traffic until then.
_AT_ONCE = 10


async def draw_more(log: DrawLog, evidence: Evidence, earlier: Sequence[Draw]) -> list[Draw]:
    """Draws a few more pairs, stores them and returns them. There are none if too few units are unused."""
    settings = evidence.comparison.gate
    groups = draw_groups(
        evidence.pairs,
        settings,
        evidence.circumstances.watermark,
        used={sample for draw in earlier for sample in draw.group},
        oldest=kept_since(log.store).timestamp(),
        seed=log.name,
        count=_AT_ONCE,
    )
    draws = [_draw(evidence.pairs.take(rows), list(settings.people.margins)) for rows in groups]
    if draws:
        await log.add_draws(draws)
    return draws


def _draw(group: Pairs, dimensions: Sequence[str]) -> Draw:
    """Records a group, whose first pair is the drawn one."""
    assert group.ids is not None
    missing = np.full(len(group), np.nan)

    def is_flagged(side: Mapping[str, Floats], flag: str) -> bool:
        return bool(side.get(flag, missing)[0] == 1)

    judged = {}
    for name in dimensions:
        differences = group.candidate.get(name, missing) - group.production.get(name, missing)
        judged[name] = tuple(np.nan_to_num(differences).tolist())
    return Draw(
        group=tuple(group.ids),
        captured_at=float(group.captured_at[0]),
        judged=judged,
        production_failed=is_flagged(group.production, "error"),
        candidate_failed=is_flagged(group.candidate, "error"),
        lost=is_flagged(group.candidate, "lost"),
        identical=is_flagged(group.candidate, "identical"),
    )
