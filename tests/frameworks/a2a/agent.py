"""The shop's agent behind the A2A SDK's server. It keeps each context's messages itself."""

import json
import os
import sys
from collections import defaultdict

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from openai import AsyncOpenAI
from starlette.applications import Starlette

PARAMETERS = {"type": "object", "properties": {"order": {"type": "string"}}}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": PARAMETERS}} for name in ("track", "refund")
]


def order_of(call):
    return json.loads(call.function.arguments)["order"]


def result_of(call, text):
    return {"role": "tool", "tool_call_id": call.id, "content": text}


class Shop(AgentExecutor):
    def __init__(self):
        self.model = AsyncOpenAI()
        self.histories = defaultdict(list)
        self.refunds_by_task = {}

    async def execute(self, context, event_queue):
        history = self.histories[context.context_id]
        text = context.get_user_input()
        if context.current_task is None:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
            history.append({"role": "user", "content": text})
        else:
            call = self.refunds_by_task.pop(context.task_id)
            outcome = f"Order {order_of(call)} is refunded." if text == "yes" else "The customer said no."
            history.append(result_of(call, outcome))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        await self._work(task, history)

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()

    async def _work(self, task, history):
        while True:
            reply = await self.model.chat.completions.create(model="scripted", messages=history, tools=TOOLS)
            message = reply.choices[0].message
            history.append(message.to_dict())
            if not message.tool_calls:
                await task.add_artifact([new_text_part(message.content)])
                await task.complete()
                return
            call = message.tool_calls[0]
            if call.function.name == "refund":
                self.refunds_by_task[task.task_id] = call
                question = new_text_part(f"Refund order {order_of(call)}?")
                await task.requires_input(task.new_agent_message([question]))
                return
            history.append(result_of(call, f"Order {order_of(call)} ships on Friday."))


# Clients go where the card sends them, so it names the proxy.
url = f"{os.environ['PUBLIC_URL']}/a2a"
card = AgentCard(
    name="shop",
    capabilities=AgentCapabilities(streaming=True),
    supported_interfaces=[
        AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=version)
        for version in ("1.0", "0.3")
    ],
)
handler = DefaultRequestHandler(Shop(), InMemoryTaskStore(), card)
routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/a2a", enable_v0_3_compat=True)]
uvicorn.run(Starlette(routes=routes), port=int(sys.argv[1]), log_level="warning")
