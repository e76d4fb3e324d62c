from . import defects, prices, probes, voting
from .catalog import load_litellm, longest_reply, retirement_date, spellings
from .checks import PASS, Finding
from .defects import Defect
from .documents import first_problem, read_document
from .excerpts import Excerpt, Reuse, excerpt, is_long
from .graders import Grader, add_up, all_pass
from .judge import JudgesUnavailable
from .models import Model
from .own_calls import is_own_trace, mark_own_process, own_call_headers
from .panel import Panel
from .prices import Bill, Price, estimate_tokens
from .questions import Explained
from .refusals import FILTERED_FINISHES, is_filter_error
from .rubric import Dimension, as_name, load_rubric
from .scorecard import (
    Abstention,
    Choice,
    Confidence,
    Grade,
    GraderKind,
    Judgement,
    Preference,
    Scorecard,
    Usage,
)
from .settings import (
    AgreementGrader,
    GraderSettings,
    JsonSchemaGrader,
    JudgeSettings,
    ModelSettings,
    PanelSettings,
    PatternGrader,
    PythonGrader,
    ToolGrader,
)
from .transcript import Answer, Estimate, Origin, Outcome, Step, Task, Tool, ToolCall, Turn
from .voting import CONTROVERSY, draw, panel_score, scores_on
from .weights import Weights, length_of

__all__ = [
    "CONTROVERSY",
    "FILTERED_FINISHES",
    "PASS",
    "Abstention",
    "AgreementGrader",
    "Answer",
    "Bill",
    "Choice",
    "Confidence",
    "Defect",
    "Dimension",
    "Estimate",
    "Excerpt",
    "Explained",
    "Finding",
    "Grade",
    "Grader",
    "GraderKind",
    "GraderSettings",
    "JsonSchemaGrader",
    "JudgeSettings",
    "Judgement",
    "JudgesUnavailable",
    "Model",
    "ModelSettings",
    "Origin",
    "Outcome",
    "Panel",
    "PanelSettings",
    "PatternGrader",
    "Preference",
    "Price",
    "PythonGrader",
    "Reuse",
    "Scorecard",
    "Step",
    "Task",
    "Tool",
    "ToolCall",
    "ToolGrader",
    "Turn",
    "Usage",
    "Weights",
    "add_up",
    "all_pass",
    "as_name",
    "defects",
    "draw",
    "estimate_tokens",
    "excerpt",
    "first_problem",
    "is_filter_error",
    "is_long",
    "is_own_trace",
    "length_of",
    "load_litellm",
    "load_rubric",
    "longest_reply",
    "mark_own_process",
    "own_call_headers",
    "panel_score",
    "prices",
    "probes",
    "read_document",
    "retirement_date",
    "scores_on",
    "spellings",
    "voting",
]
