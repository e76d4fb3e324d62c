from .gate import decide
from .observations import Pairs
from .settings import GateSettings
from .verdict import Circumstances, Decision, Verdict

__all__ = ["Circumstances", "Decision", "GateSettings", "Pairs", "Verdict", "decide"]
