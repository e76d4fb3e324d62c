"""LangGraph's client for the agent in examples/langgraph. A conversation goes through every way to run it."""

from langgraph_sdk import get_client

MODES = ["wait", "values", "updates", "messages", "messages-tuple"]


async def connect(url):
    return get_client(url=url, api_key=None)


class Conversation:
    def __init__(self, client, number):
        self.client = client
        self.next_mode = number
        self.thread = None
        self.interrupted = False

    async def say(self, text):
        if self.thread is None:
            self.thread = (await self.client.threads.create())["thread_id"]
        if self.interrupted:
            await self._run(command={"resume": text})
        else:
            await self._run(input={"messages": [{"role": "user", "content": text}]})
        thread = await self.client.threads.get(self.thread)
        self.interrupted = thread["status"] == "interrupted"
        return None if self.interrupted else thread["values"]["messages"][-1]["content"]

    async def _run(self, **turn):
        mode = MODES[self.next_mode % len(MODES)]
        self.next_mode += 1
        if mode == "wait":
            await self.client.runs.wait(self.thread, "shop", **turn)
            return
        async for part in self.client.runs.stream(self.thread, "shop", stream_mode=mode, **turn):
            assert part.event != "error", part.data
