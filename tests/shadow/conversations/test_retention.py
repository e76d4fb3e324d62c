"""Production's history must not stand in for what a LangGraph candidate drops from its threads."""

import pytest

from tests.shadow.conversations.servers import Agent, Thread

SCRIPT = ["one", "two", "three", "four"]


class Trimming(Agent):
    """Deletes all but a thread's last messages once it has answered."""

    def __init__(self, kept):
        super().__init__(prefix="Got")
        self.kept = kept

    def run(self, thread, text, replies_to=None):
        answer = super().run(thread, text, replies_to)
        thread.messages = thread.messages[-self.kept :]
        thread.said = [message["content"] for message in thread.messages if message["type"] == "human"]
        return answer


class Overwriting(Agent):
    """Has no reducer, so a run's input replaces the thread's messages."""

    async def langgraph(self, request):
        self.threads[request.match_info["thread"]] = Thread()
        return await super().langgraph(request)


async def last_answer(stage, ask):
    return [await ask(case) for case in await stage.cases("langgraph", SCRIPT)][-1].text


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: Trimming(1), "Got: three, four"),
        (lambda: Trimming(3), "Got: two, three, four"),
        (lambda: Overwriting(prefix="Got"), "Got: four"),
    ],
    ids=["trims at once", "trims later", "overwrites"],
)
async def test_a_reworded_candidate_that_drops_messages_is_seen_to_forget(stage, make, expected):
    ask = await stage.candidate(make())
    # A thread that is trimmed later looks sound in the second turn, so the first conversation is seeded once.
    await last_answer(stage, ask)
    assert await last_answer(stage, ask) == expected
