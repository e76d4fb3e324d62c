"""Lets an agent and a simulated user take turns, and makes one answer of what they said."""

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


class _UserReply(BaseModel):
    done: bool
    message: str = ""


async def converse(task: SuiteTask, agent: Agent, model: Model | None, space: Workspace) -> Answer:
    """Runs a task's conversation, and returns the last reply with the earlier ones as its steps.

    The time limit counts only the agent's replies. Raises UserError if the user's model fails.
    """
    asked, user = task.asked, task.user
    answers: list[Answer] = []
    steps: list[Step] = []
    while True:
        seconds_left = space.limit - sum(earlier.latency or 0 for earlier in answers)
        answer = await agent.reply(task, asked, space, max(seconds_left, 0.001))
        answers.append(answer)
        steps += answer.steps
        if user is None or answer.outcome.failed or answer.tool_calls or len(answers) == user.max_turns:
            break
        asked = _with_turn(asked, "assistant", answer.text)
        if model:
            message = await _simulate_user(user, model, asked)
        elif len(answers) <= len(user.script):
            message = user.script[len(answers) - 1]
        else:
            break
        if not message:
            break
        steps.append(Step(ToolCall(SAY, {"text": answer.text}), message))
        asked = _with_turn(asked, "user", message)
    totals = {name: _total(answers, name) for name in ("input_tokens", "output_tokens", "cost", "latency")}
    return replace(answer, steps=tuple(steps), **totals)


def _with_turn(task: Task, role: str, text: str) -> Task:
    return replace(task, turns=(*task.turns, Turn(role, text)))


async def _simulate_user(user: User, model: Model, task: Task) -> str:
    """Asks the model for the user's next message, which is "" once the user is done.

    The user sees no system prompt and no tool's result.
    """
    said = [
        {"role": turn.role, "text": turn.text} for turn in task.turns if turn.role in ("user", "assistant")
    ]
    document = json.dumps(
        {"persona": user.persona, "goal": user.goal, "conversation": said}, ensure_ascii=False
    )
    messages = [{"role": "system", "content": _PROMPT}, {"role": "user", "content": document}]
    reply = await model.ask(messages, _SCHEMA, _UserReply.model_validate)
    if reply.value is None:
        raise UserError(f"user_model {model.name} is {reply.problem}")
    return "" if reply.value.done else reply.value.message.strip()


def _total(answers: Sequence[Answer], name: str) -> Any:
    """Adds up one field of the answers, or returns None if any of them lacks it."""
    values = [getattr(answer, name) for answer in answers]
    return None if None in values else sum(values)
