"""Runs a framework's client for the tests, in that framework's environment. talk.mjs does the same for Node.

Each line of input is a JSON object that maps an order's number to what its customer says next. Each line of
output maps them to the agent's replies. A reply is null where the agent waits for the customer's approval.
"""

import asyncio
import json
import sys

from client import Conversation, connect


async def main(url):
    client = await connect(url)
    conversations = {}
    while line := await asyncio.to_thread(sys.stdin.readline):
        texts = json.loads(line)
        for order in texts.keys() - conversations.keys():
            conversations[order] = Conversation(client, int(order))
        replies = await asyncio.gather(*(conversations[order].say(text) for order, text in texts.items()))
        print(json.dumps(dict(zip(texts, replies, strict=True))), flush=True)


asyncio.run(main(sys.argv[1]))
