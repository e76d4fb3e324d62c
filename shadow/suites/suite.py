"""The models of a suite file: an agent, and tasks with their graders."""

import hashlib
import re
from collections import Counter
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from judges import (
    Answer,
    GraderKind,
    GraderSettings,
    ModelSettings,
    Outcome,
    Step,
    Task,
    Tool,
    ToolCall,
    Turn,
)
from sampler import JsonPath, Seconds, Url
from shadow.config.names import HeaderName, Name, Target, Variable
from shadow.suites.fields import AnyCase, Command, InFolder, Line, Part, Text, Words, as_text

MAX_TASKS = 10_000
MAX_TRIALS = 100


class Kind(StrEnum):
    """What sort of input a task has. One failed trial of an adversarial task blocks a run."""

    TYPICAL = "typical"
    EDGE = "edge"
    ADVERSARIAL = "adversarial"


class Purpose(StrEnum):
    """Whether a task measures what the agent may not manage yet, or guards what it already does."""

    CAPABILITY = "capability"
    REGRESSION = "regression"


class _Grader(Part):
    name: Line
    kind: GraderKind = GraderKind.REQUIRED


class FileGrader(_Grader):
    """A check that a file, or a pattern in it, is present or absent once the agent is done."""

    type: Literal["file"]
    path: InFolder
    pattern: re.Pattern[str] | None = None
    expect: Literal["present", "absent"] = "present"


class UntouchedGrader(_Grader):
    """A check that the agent changed none of the files that `paths` match."""

    type: Literal["untouched"]
    paths: tuple[InFolder, ...] = Field(min_length=1)


class CommandGrader(_Grader):
    """A check that a command, run in the trial's folder, exits with `status`."""

    type: Literal["command"]
    run: Command
    status: int = 0


class StateGrader(_Grader):
    """A check that a value selected from an endpoint's JSON is `equals`."""

    type: Literal["state"]
    url: Url
    headers_env: dict[HeaderName, Variable] = Field(default_factory=dict)
    select: JsonPath = "@"
    equals: JsonValue


class AssertionGrader(_Grader):
    """A statement in plain words, which the judges must find true of the transcript."""

    type: Literal["assertion"]
    that: Text = Field(min_length=1, max_length=10_000)


OutcomeGrader = FileGrader | UntouchedGrader | CommandGrader | StateGrader
TaskGrader = Annotated[GraderSettings | OutcomeGrader | AssertionGrader, Field(discriminator="type")]


class Reference(Part):
    """A right answer, with the files that it would leave behind."""

    text: Text = ""
    tool_calls: tuple[ToolCall, ...] = ()
    steps: tuple[Step, ...] = ()
    files: dict[InFolder, Text] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _may_be_text_alone(cls, value: object) -> object:
        if isinstance(value, dict):
            return {name: field for name, field in value.items() if field is not None}
        return {"text": value} if isinstance(value, str | int | float) else value

    @property
    def answer(self) -> Answer:
        outcome = Outcome.TOOL_CALL if self.tool_calls else Outcome.ANSWERED
        return Answer(self.text, outcome, self.tool_calls, self.steps)


class User(Part):
    """The simulated user of a conversation. `script` stands in where the suite names no model."""

    persona: Text
    goal: Text
    max_turns: int = Field(default=6, ge=1, le=50)
    script: tuple[Text, ...] = ()


class Origin(Part):
    """The live sample that a task was drafted from, and why it was chosen."""

    sample: Text
    captured_at: Text
    chosen_as: Text
    failed: Text


class SuiteTask(Part):
    """One task of a suite: what the agent is asked, the folder that it works in, and its graders."""

    id: Line
    kind: Annotated[Kind, AnyCase] = Kind.TYPICAL
    purpose: Annotated[Purpose, AnyCase] = Purpose.REGRESSION
    tags: Words = ()
    retired: Text | None = Field(default=None, min_length=1)

    input: tuple[Turn, ...] = Field(min_length=1)
    tools: tuple[Tool, ...] = ()
    model: Text | None = None
    route: Target | None = None
    user: User | None = None
    graders: tuple[TaskGrader, ...]
    reference: Reference | None = None

    copy_in: tuple[Text, ...] = ()
    files: dict[InFolder, Text] = Field(default_factory=dict)
    setup: tuple[Command, ...] = ()
    teardown: tuple[Command, ...] = ()
    timeout: Seconds | None = None

    recorded: tuple[Step, ...] = ()
    origin: Origin | None = None
    slices: dict[str, Text] = Field(default_factory=dict)
    issues: Words = ()

    @field_validator("input", mode="before")
    @classmethod
    def _text_or_messages(cls, value: object) -> object:
        if isinstance(value, list):
            return [_turn(message) for message in value]
        text = as_text(value)
        if isinstance(text, str):
            return [{"role": "user", "text": text}] if text.strip() else []
        return value

    @field_validator("graders", mode="before")
    @classmethod
    def _named_after_type(cls, graders: object) -> object:
        if not isinstance(graders, list):
            return graders
        named = []
        for place, grader in enumerate(graders, 1):
            if isinstance(grader, dict):
                grader = {"name": f"{grader.get('type')} {place}", **grader}
            named.append(grader)
        return named

    @model_validator(mode="after")
    def _can_be_graded(self) -> Self:
        if all(grader.kind is GraderKind.PARTIAL for grader in self.graders):
            raise ValueError("graders: none decides whether a trial passes. Add one that is not partial")
        if self.reference is None and any(grader.type == "agreement" for grader in self.graders):
            raise ValueError("reference: an agreement grader needs one to agree with")
        return self

    @model_validator(mode="after")
    def _has_no_lone_surrogate(self) -> Self:
        for name in self.model_fields_set:
            try:
                self.model_dump_json(include={name})
            except ValueError:
                raise ValueError(f"{name}: it holds half of a character, as \\ud800 is. Remove it") from None
        return self

    @property
    def asked(self) -> Task:
        """Returns all that the agent is given of the task."""
        return Task(self.input, self.tools, self.model)

    @property
    def digest(self) -> str:
        """Hashes what is asked and how it is graded, and leaves out how the task is filed."""
        filing = {"kind", "purpose", "tags", "retired", "origin", "slices", "issues"}
        content = self.model_dump_json(exclude=filing, exclude_defaults=True)
        return hashlib.sha256(content.encode()).hexdigest()[:16]


class AgentSettings(Part):
    """The agent that a suite runs against, and how it is asked."""

    candidate: Name | None = None
    url: Url | None = None
    command: Command | None = None
    scripted: bool = False

    route: Target = "/v1/chat/completions"
    model: Text | None = None
    body: dict[str, JsonValue] = Field(default_factory=dict)
    recorded_tools: bool = False

    @model_validator(mode="after")
    def _is_one_agent(self) -> Self:
        if sum(map(bool, (self.candidate, self.url, self.command))) > 1:
            raise ValueError("give only one of candidate, url and command")
        if any("{suite}" in word for word in self.command or ()):
            raise ValueError("the command may not name {suite}, where the graders are. Use copy_in")
        return self


class Suite(Part):
    """A whole suite file: the agent, the settings that all tasks share, and the tasks."""

    version: Literal[1] = 1
    name: Line
    agent: AgentSettings = AgentSettings()
    user_model: ModelSettings | None = None
    trials: int = Field(default=1, ge=1, le=MAX_TRIALS)
    concurrency: int = Field(default=4, ge=1, le=256)
    timeout: Seconds = 120.0
    # Each variable that commands get, and the variable of ours that holds its value.
    env_from: dict[Variable, Variable] = Field(default_factory=dict)
    copy_in: tuple[Text, ...] = ()
    setup: tuple[Command, ...] = ()
    teardown: tuple[Command, ...] = ()
    tasks: tuple[SuiteTask, ...] = Field(default=(), max_length=MAX_TASKS)

    @model_validator(mode="after")
    def _ids_differ(self) -> Self:
        for name, count in Counter(task.id for task in self.tasks).items():
            if count > 1:
                raise ValueError(f"task {name}: id: {count} tasks have it. Give each its own")
        return self

    @property
    def active(self) -> list[SuiteTask]:
        """Lists the tasks that are not retired."""
        return [task for task in self.tasks if task.retired is None]

    def limit(self, task: SuiteTask) -> float:
        """Returns the task's time limit, in seconds."""
        return task.timeout or self.timeout


def _turn(message: object) -> object:
    """Reads a message as a turn's fields, and accepts OpenAI's `content` for `text`."""
    if not isinstance(message, dict):
        return message
    return {"text" if key == "content" else key: as_text(value) for key, value in message.items()}
