from .judge import JudgesUnavailable
from .panel import Panel
from .scorecard import Preference, Scorecard
from .settings import GraderSettings, JudgeSettings, PanelSettings
from .transcript import Answer, Outcome, Step, Task, Tool, ToolCall, Turn

__all__ = [
    "Answer",
    "GraderSettings",
    "JudgeSettings",
    "JudgesUnavailable",
    "Outcome",
    "Panel",
    "PanelSettings",
    "Preference",
    "Scorecard",
    "Step",
    "Task",
    "Tool",
    "ToolCall",
    "Turn",
]
