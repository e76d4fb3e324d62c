"""An agent and a simulated user take turns, and what they said becomes one answer."""

import json
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Any

from pydantic import BaseModel, JsonValue

from judges import Answer, Model, Step, Task, ToolCall, Turn
from shadow.core.errors import UserError
from shadow.suites.agents import Agent
from shadow.suites.suite import SuiteTask, User
from shadow.suites.workspace import Workspace

# Two runs of a task hold different conversations, so all but the last reply are steps of the answer.
SAY = "say_to_user"

_PROMPT = files("shadow.suites").joinpath("prompts/user.md").read_text("utf-8")
_SCHEMA: dict[str, JsonValue] = {
    "type": "object",
    "properties": {"done": {"type": "boolean"}, "message": {"type": "string"}},
    "required": ["done", "message"],
    "additionalProperties": False,
}


class _Move(BaseModel):
    done: bool
    message: str = ""


async def converse(task: SuiteTask, agent: Agent, model: Model | None, space: Workspace) -> Answer:
    """The time limit counts only the agent's replies. Raises UserError if the user's model fails."""
    asked, user = task.asked, task.user
    answers: list[Answer] = []
    steps: list[Step] = []
    while True:
        left = space.limit - sum(each.latency or 0 for each in answers)
        answers.append(answer := await agent.reply(task, asked, space, max(left, 0.001)))
        steps += answer.steps
        if user is None or answer.outcome.failed or answer.tool_calls or len(answers) == user.max_turns:
            break
        asked = _after(asked, "assistant", answer.text)
        message = await _play(user, model, asked) if model else "".join(user.script[len(answers) - 1 :][:1])
        if not message:
            break
        steps.append(Step(ToolCall(SAY, {"text": answer.text}), message))
        asked = _after(asked, "user", message)
    totals = {name: _total(answers, name) for name in ("input_tokens", "output_tokens", "cost", "latency")}
    return replace(answer, steps=tuple(steps), **totals)


def _after(task: Task, role: str, text: str) -> Task:
    return replace(task, turns=(*task.turns, Turn(role, text)))


async def _play(user: User, model: Model, task: Task) -> str:
    """The user's next message, or "" once they are done. They see no system prompt and no tool's result."""
    said = [{"role": t.role, "text": t.text} for t in task.turns if t.role in ("user", "assistant")]
    document = json.dumps(
        {"persona": user.persona, "goal": user.goal, "conversation": said}, ensure_ascii=False
    )
    messages = [{"role": "system", "content": _PROMPT}, {"role": "user", "content": document}]
    reply = await model.ask(messages, _SCHEMA, _Move.model_validate)
    if reply.value is None:
        raise UserError(f"user_model {model.name} is {reply.problem}")
    return "" if reply.value.done else reply.value.message.strip()


def _total(answers: Sequence[Answer], name: str) -> Any:
    values = [getattr(each, name) for each in answers]
    return None if None in values else sum(values)
