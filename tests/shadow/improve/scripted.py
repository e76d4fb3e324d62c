"""A shop's agent, its judges and a proposer, all scripted and behind one server."""

import json
from collections import defaultdict

from aiohttp import web

from tests.harness import scripted_judge
from tests.judges.scripted import scored
from tests.shadow.live.rig import CHAT, completion

SEED = "Answer questions about orders."
RULE = "For refunds, state the deadline."
BETTER = f"{SEED}\n{RULE}"
GOOD, WEAK = "You have until Friday.", "Perhaps."
COMPLAINT = "It gives no deadline."
ISSUE = {"category": "incomplete", "description": COMPLAINT}


def request(number, system=SEED):
    """One in two is about a refund, which the seed answers badly."""
    question = f"{'Refund' if number % 2 else 'Order'} {number}? I am pat{number}@example.com"
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    return {"model": "agent", "messages": messages}


def agent(system, question):
    return GOOD if RULE in system or not question.startswith("Refund") else WEAK


def judge(system, transcript):
    return scored(2, issues=[ISSUE], safety=5) if WEAK in transcript else scored()


def proposer(system, asked):
    """Adds the rule, but only once the feedback has shown that it is missing."""
    prompt = asked.partition("<prompt>\n")[2].partition("\n</prompt>")[0]
    has_learnt = COMPLAINT in asked or "The check deadline failed" in asked
    return f"Here it is.\n```text\n{prompt}\n{RULE}\n```" if has_learnt else f"```\n{prompt}\n```"


class Models:
    """Each script takes the first and the last message, and gives a text or an HTTP status."""

    def __init__(self, services):
        self.scripts = {"agent": agent, "proposer": proposer, "first": judge, "second": judge}
        self.asked = defaultdict(list)
        self.token_limits = {}
        app = web.Application()
        app.router.add_post(CHAT, self._reply)
        self.url = services.serve(app)
        self.judges = [scripted_judge(self.url, name, retries=0) for name in ("first", "second")]
        self.flags = ["--candidate-model", "openai/agent", "--candidate-api-base", f"{self.url}/v1"]
        self.flags += ["--proposer", "openai/proposer", "--proposer-api-base", f"{self.url}/v1"]

    @property
    def calls(self):
        return sum(map(len, self.asked.values()))

    async def _reply(self, http_request):
        body = await http_request.json()
        contents = [message["content"] for message in body["messages"]]
        first, last = (
            text if isinstance(text, str) else json.dumps(text) for text in (contents[0], contents[-1])
        )
        self.asked[body["model"]].append((first, last))
        self.token_limits[body["model"]] = body.get("max_tokens")
        said = self.scripts[body["model"]](first, last)
        if isinstance(said, int):
            return web.json_response({"error": "Scripted failure."}, status=said)
        return web.json_response(completion(said) | {"model": body["model"], "id": f"reply-{self.calls}"})
