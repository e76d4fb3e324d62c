"""Sends the example customers' requests through the proxy at an even pace."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable
from random import Random
from typing import Any

from pydantic import JsonValue

from shadow.demo.customers import requests
from shadow.demo.shop import Policy
from shadow.demo.stage import Stage
from shadow.runtime.api import Api

Body = dict[str, JsonValue]

STAGED_PER_SECOND, CALM_SECONDS, STAGED_SECONDS = 5, 20, 300
_FEEDBACK_RATE = 0.5


async def pace(
    bodies: Iterable[Body], pause: Callable[[], Awaitable[None]], send: Callable[[Body], Any]
) -> None:
    """Sends each body and awaits `pause` after it. No request waits for an earlier one's answer."""
    async with asyncio.TaskGroup() as tasks:
        for body in bodies:
            tasks.create_task(send(body))
            await pause()


async def ask(stage: Stage, api: Api, body: Body) -> str:
    """Posts one request to the proxy, and returns the text of the response."""
    async with api.session.post(
        f"{stage.proxy}/v1/chat/completions", json=body, raise_for_status=True
    ) as reply:
        return await reply.text()


async def stage_a_fall(stage: Stage, api: Api) -> None:
    """Sends light traffic with feedback, during which production begins to misquote when refunds arrive."""
    random = Random(0)

    async def customer(body: Body) -> None:
        reply = await ask(stage, api, {**body, "stream": False})
        misled = re.search(rf"\b(?!{Policy().payout_days} )\d+ business days", reply)
        response_id = re.search(r"chatcmpl-\w+", reply)
        if random.random() < _FEEDBACK_RATE and response_id:
            down_rate = 0.8 if misled else 0.05
            thumbs = "down" if random.random() < down_rate else "up"
            await api.add_feedback(response_id[0], thumbs)

    asyncio.get_running_loop().call_later(CALM_SECONDS, stage.slump.set)
    bodies = requests(STAGED_PER_SECOND * STAGED_SECONDS, seed=1)
    await pace(bodies, lambda: asyncio.sleep(1 / STAGED_PER_SECOND), customer)
