"""Holds conversations with the agent: `python customers.py URL COUNT`."""

import asyncio
import sys

from langgraph_sdk import get_client

AT_ONCE = 10


def question(text):
    return {"messages": [{"role": "user", "content": text}]}


async def converse(client, order):
    thread = (await client.threads.create())["thread_id"]
    await client.runs.wait(thread, "shop", input=question(f"Where is order {order}?"))
    state = await client.runs.wait(thread, "shop", input=question("Refund it, please."))
    if "__interrupt__" in state:
        state = await client.runs.wait(thread, "shop", command={"resume": "yes"})
    print(state["messages"][-1]["content"])


async def main(url, count):
    client = get_client(url=url)
    orders = (f"A{number}" for number in range(count))

    async def customer():
        for order in orders:
            await converse(client, order)

    await asyncio.gather(*(customer() for _ in range(AT_ONCE)))


asyncio.run(main(sys.argv[1], int(sys.argv[2])))
