"""Sets a candidate beside its control, which shows what the replay itself did to an answer.

A request that was rebuilt from a trace may lack options that production had, and any model may then do worse.
The control is production's own model and prompt, asked the same rebuilt request. A block must stand against
both production and the control, which can only lower the rate of false blocks. A promotion never uses the
control, since one that answers badly would hide a candidate that does too.
"""

from dataclasses import replace

import numpy as np

from stats.observations import Pairs

# A control's metrics are kept among the candidate's, under their names with this prefix.
CONTROL_PREFIX = "control:"


def against_control(pairs: Pairs) -> Pairs | None:
    """Returns the pairs with the control in production's place wherever it answered, or None if nowhere."""
    control = {
        name.removeprefix(CONTROL_PREFIX): values
        for name, values in pairs.candidate.items()
        if name.startswith(CONTROL_PREFIX)
    }
    if not control:
        return None
    has_answered = ~np.isnan(control["error"])
    missing = np.full(len(pairs), np.nan)
    production = {
        name: np.where(has_answered, control.get(name, missing), values)
        for name, values in pairs.production.items()
    }
    # The flag says that the candidate repeated production's answer, which tells nothing of the control's.
    identical = np.where(has_answered, np.nan, pairs.candidate.get("identical", missing))
    candidate = {
        name: values for name, values in pairs.candidate.items() if not name.startswith(CONTROL_PREFIX)
    }
    return replace(pairs, production=production, candidate=candidate | {"identical": identical})
