"""Works out where a request stands in its conversation, for traffic that has no session key."""

from collections.abc import Callable, Sequence
from itertools import groupby

from judges import Answer, Task, Turn
from stats import Thread


def thread_of(task: Task, production: Answer, request: str, digest: Callable[[str], str]) -> Thread:
    """Computes the digests that link a request to the earlier turns of its conversation.

    `request` is any text that only an exact repeat of the request shares, such as its body.
    """
    # A system prompt may hold the time, and so differ from one turn to the next.
    turns = [turn for turn in task.turns if turn.role != "system"]
    # What was said to the agent and what it replied, alternately. Each may be several messages.
    blocks = [list(block) for _, block in groupby(turns, key=lambda turn: turn.role == "assistant")]
    if blocks and blocks[0][0].role == "assistant":
        del blocks[0]
    reply = [Turn("assistant", production.text, production.tool_calls)]
    exchange = digest(_as_text([*blocks[-1:], reply]))
    if len(blocks) < 3:
        return Thread(digest(request), "", "", exchange, len(turns))
    previous = digest(_as_text(blocks[-3:-1]))
    return Thread(digest(request), digest(_as_text(_opening(blocks))), previous, exchange, len(turns))


def _opening(blocks: list[list[Turn]]) -> list[list[Turn]]:
    """Returns the blocks through the second user message, or through the first reply if there is none.

    A tool loop has no second user message.
    """
    for position in range(2, len(blocks), 2):
        if any(turn.role == "user" for turn in blocks[position]):
            return blocks[: position + 1]
    return blocks[:2]


def _as_text(blocks: Sequence[Sequence[Turn]]) -> str:
    """Joins blocks into text without white space, since clients trim and rejoin the replies they resend."""
    parts = []
    for block in blocks:
        parts.append("".join("".join(turn.text.split()) for turn in block))
        parts += [f"{call.name} {call.id}" for turn in block for call in turn.tool_calls]
    return "\n".join(parts)
