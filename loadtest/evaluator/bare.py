"""The floor: for each line of standard input, makes that many of one judge call through litellm alone."""

import asyncio
import gc
import json
import sys

import uvloop

from judges.catalog import load_litellm


async def main(api_base, request):
    litellm, slots = load_litellm(), asyncio.Semaphore(64)
    gc.freeze()  # as the evaluator does
    model = f"openai/{request.pop('model')}"

    async def call():
        async with slots:
            await litellm.acompletion(model, api_base=api_base, api_key="none", max_retries=0, **request)

    while line := await asyncio.to_thread(sys.stdin.readline):
        await asyncio.gather(*(call() for _ in range(int(line))))
        print("done", flush=True)


uvloop.run(main(sys.argv[1], json.loads(sys.argv[2])))
