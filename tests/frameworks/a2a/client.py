"""The A2A SDK's client, in both versions of the protocol, with and without streaming."""

from a2a.client import A2ACardResolver, ClientConfig, create_client
from a2a.helpers import get_artifact_text, new_text_message
from a2a.types import AgentCard, GetTaskRequest, Role, SendMessageRequest, TaskState
from httpx import AsyncClient


async def connect(url):
    http = AsyncClient(timeout=60)
    card = await A2ACardResolver(http, url).get_agent_card()
    clients = []
    for interface in card.supported_interfaces:
        one_version = AgentCard(capabilities=card.capabilities, supported_interfaces=[interface])
        for streaming in (False, True):
            clients.append(await create_client(one_version, ClientConfig(streaming, httpx_client=http)))
    return clients


class Conversation:
    def __init__(self, clients, number):
        self.client = clients[number % len(clients)]
        self.context_id = None
        self.waiting_task_id = None

    async def say(self, text):
        task_id = self.waiting_task_id
        message = new_text_message(text, context_id=self.context_id, task_id=task_id, role=Role.ROLE_USER)
        async for event in self.client.send_message(SendMessageRequest(message=message)):
            task_id = task_id or event.task.id
        task = await self.client.get_task(GetTaskRequest(id=task_id))
        self.context_id = task.context_id
        if task.status.state == TaskState.TASK_STATE_INPUT_REQUIRED:
            self.waiting_task_id = task.id
            return None
        self.waiting_task_id = None
        return get_artifact_text(task.artifacts[0])
