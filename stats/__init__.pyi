from . import baseline, pareto, planner, probes, reasons, words
from .baseline import ELSEWHERE
from .control import CONTROL_PREFIX
from .conversations import Linker, Thread
from .drawing import GROUP_SIZE, draw_groups
from .drift import Alarm, Watch, advance, expected_delay, pin
from .gate import approvable, decide, history
from .observations import MARKERS, Draws, Floats, Pairs
from .pace import Pace, drawn_pace, pace_for
from .paired import PairedResult, paired_test
from .pass_at_k import PassRates, pass_rates
from .planner import Plan
from .probes import Probe
from .scales import SCALES, UNBOUNDED, Scale, fails_at_worst, is_quality, scale_of
from .settings import DEFAULT_MARGINS, DriftSettings, GateSettings, PeopleSettings
from .subjects import subject_of_block
from .units import closed_units
from .verdict import (
    Approval,
    Circumstances,
    Decision,
    Finding,
    Hold,
    Metric,
    People,
    Point,
    Probing,
    Spent,
    State,
    Subject,
    Verdict,
)
from .words import counted, duration, moment

__all__ = [
    "CONTROL_PREFIX",
    "DEFAULT_MARGINS",
    "ELSEWHERE",
    "GROUP_SIZE",
    "MARKERS",
    "SCALES",
    "UNBOUNDED",
    "Alarm",
    "Approval",
    "Circumstances",
    "Decision",
    "Draws",
    "DriftSettings",
    "Finding",
    "Floats",
    "GateSettings",
    "Hold",
    "Linker",
    "Metric",
    "Pace",
    "PairedResult",
    "Pairs",
    "PassRates",
    "People",
    "PeopleSettings",
    "Plan",
    "Point",
    "Probe",
    "Probing",
    "Scale",
    "Spent",
    "State",
    "Subject",
    "Thread",
    "Verdict",
    "Watch",
    "advance",
    "approvable",
    "baseline",
    "closed_units",
    "counted",
    "decide",
    "draw_groups",
    "drawn_pace",
    "duration",
    "expected_delay",
    "fails_at_worst",
    "history",
    "is_quality",
    "moment",
    "pace_for",
    "paired_test",
    "pareto",
    "pass_rates",
    "pin",
    "planner",
    "probes",
    "reasons",
    "scale_of",
    "subject_of_block",
    "words",
]
