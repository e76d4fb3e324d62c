from . import baseline, pareto, planner, probes, reasons
from .baseline import ELSEWHERE
from .control import CONTROL_PREFIX
from .conversations import Linker, Thread
from .drift import Alarm, Watch, advance, expected_delay, pin
from .gate import approvable, decide, history
from .observations import MARKERS, Floats, Pairs
from .paired import PairedResult, paired_test
from .pass_at_k import PassRates, pass_rates
from .planner import Plan
from .probes import Probe
from .reasons import counted, duration, moment
from .scales import SCALES, is_quality, scale_of
from .settings import DEFAULT_MARGINS, DriftSettings, GateSettings
from .units import closed_units
from .verdict import Approval, Circumstances, Decision, Finding, Hold, Metric, Point, Probing, State, Verdict

__all__ = [
    "CONTROL_PREFIX",
    "DEFAULT_MARGINS",
    "ELSEWHERE",
    "MARKERS",
    "SCALES",
    "Alarm",
    "Approval",
    "Circumstances",
    "Decision",
    "DriftSettings",
    "Finding",
    "Floats",
    "GateSettings",
    "Hold",
    "Linker",
    "Metric",
    "PairedResult",
    "Pairs",
    "PassRates",
    "Plan",
    "Point",
    "Probe",
    "Probing",
    "State",
    "Thread",
    "Verdict",
    "Watch",
    "advance",
    "approvable",
    "baseline",
    "closed_units",
    "counted",
    "decide",
    "duration",
    "expected_delay",
    "history",
    "is_quality",
    "moment",
    "paired_test",
    "pareto",
    "pass_rates",
    "pin",
    "planner",
    "probes",
    "reasons",
    "scale_of",
]
