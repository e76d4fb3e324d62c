"""From a post to a verdict, with scripted models."""

import asyncio

from judges import load_litellm
from shadow.ingest.listener import Listener
from tests.shadow.ingest.rig import EVERYTHING, exchange, post, settled
from tests.shadow.live.rig import RIGHT, WRONG, twin


def saboteur(question):
    return WRONG if question.endswith(("0?", "2?", "4?", "6?", "8?")) else RIGHT


# These margins need few pairs, which keeps the tests short.
WIDE_MARGINS, ENOUGH = {"margins": {"success": 0.15, "error": 0.15}}, 100
AGENTS = {"twin": twin, "saboteur": saboteur}
VERDICTS = {"twin": "promote", "saboteur": "block"}


async def test_exchanges_promote_the_twin_and_block_the_saboteur(live):
    await live.start(AGENTS, gate=WIDE_MARGINS, **EVERYTHING)
    async with Listener(live.config, live.queue).serving() as url:
        await post(f"{url}/exchanges", [exchange(f"Order {number}?") for number in range(ENOUGH)])
        status = await settled(live, ENOUGH)
    assert (status.stages.stored, status.dropped) == (ENOUGH, {})
    assert await live.outcomes() == VERDICTS


async def test_litellms_own_callback_promotes_the_twin_and_blocks_the_saboteur(live, monkeypatch):
    litellm = load_litellm()
    from litellm.integrations.generic_api.generic_api_callback import GenericAPILogger

    async def slow_model(_):
        await asyncio.sleep(1)
        return RIGHT

    production = {"api_base": await live.serve(slow_model), "api_key": "none"}
    await live.start(AGENTS, gate=WIDE_MARGINS, **EVERYTHING)
    async with Listener(live.config, live.queue).serving() as url:
        logger = GenericAPILogger(endpoint=f"{url}/litellm", flush_interval=0.2)
        calls = [
            litellm.acompletion(
                "openai/m",
                [{"role": "user", "content": f"Order {number}?"}],
                success_callback=[logger],
                **production,
            )
            for number in range(ENOUGH)
        ]
        await asyncio.gather(*calls)
        status = await settled(live, ENOUGH)
        logger._flush_task.cancel()
    assert (status.stages.stored, status.dropped) == (ENOUGH, {})
    assert await live.outcomes() == VERDICTS


async def test_a_repeat_counts_once_across_listeners_and_restarts(live):
    answering = asyncio.Event()

    async def held_twin(_):
        await answering.wait()
        return RIGHT

    async def post_to_a_new_listener():
        async with Listener(live.config, live.queue).serving() as url:
            await post(f"{url}/exchanges", [exchange(f"Order {number}?") for number in range(5)])

    await live.start({"twin": held_twin}, **EVERYTHING)
    await post_to_a_new_listener()
    await post_to_a_new_listener()
    answering.set()
    await settled(live, 10)
    await post_to_a_new_listener()
    status = await settled(live, 15)
    assert (status.stages.sampled, status.stages.stored, status.dropped) == (15, 5, {"repeat": 10})
    assert len(live.asked) == 5
