"""An evaluator's memory on large samples, on both queues, beside the released commit's.

Each evaluator has default settings, and is sent 24 requests of 8 MB. A request is seeded prose, and the
scripted candidate and judge each take a second. Growth is the process's peak resident memory, less what it
held after one small sample. The released commit runs only on the embedded queue, which buffers less.
"""

import asyncio
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from loadtest import released
from loadtest.evaluator.rig import Rig
from loadtest.figures import Figure, show
from loadtest.store_growth import chat_reply, prose, sample
from sampler.queue import open_queue
from sampler.queue.settings import QueueSettings
from tests.clickhouse import sql
from tests.kafka import Broker
from tests.waiting import eventually

SAMPLES, SIZE = 24, 8_000_000


def mebibytes(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) / 1024


def growth(text: str, kafka: str | None = None, *, is_released: bool = False) -> float:
    with Rig() as rig:
        rig.candidate.delay = rig.judge.delay = 1
        if kafka:
            rig.queue = {"kafka": kafka}
            rig.shadow.configure(queue=rig.queue)
        if is_released:
            rig.shadow.environment |= released.environment()
            del rig.shadow.config["candidates"][0]["side_effects"]
            rig.shadow.configure()
        rig.enqueue(1)
        evaluator, metric = rig.start_evaluator()
        eventually(lambda: metric() == 1, seconds=300)
        before = mebibytes(evaluator.pid, "VmRSS")

        async def send() -> None:
            async with open_queue(QueueSettings(**rig.queue), rig.folder / ".shadow") as queue:
                for number in range(SAMPLES):
                    body = {"model": "m", "messages": [{"role": "user", "content": f"{number}. {text}"}]}
                    assert not await queue.send([sample("/v1/chat/completions", body, chat_reply("Done."))])

        asyncio.run(send())
        eventually(lambda: metric() == 1 + SAMPLES, seconds=900)
        answered = "SELECT uniqExact(sample) FROM pairs WHERE candidate_outcome = 'answered'"
        assert sql(rig.shadow.config["store"]["url"], answered) == [[str(1 + SAMPLES)]]

        return mebibytes(evaluator.pid, "VmHWM") - before


def main() -> int:
    released.environment()
    text = prose("large", SIZE)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        before = threads.submit(growth, text, is_released=True)
        embedded = threads.submit(growth, text)
        with Broker(Path(folder) / "kafka") as broker:
            on_kafka = growth(text, broker.address)
    figures = [Figure("growth on large samples, released, embedded queue", before.result(), "MiB")]
    for queue, after in (("embedded queue", embedded.result()), ("Kafka", on_kafka)):
        figures.append(Figure(f"  this commit, {queue}", after, "MiB"))
        figures.append(Figure("  over the released", after / before.result(), "x", at_most=0.5))
    for figure in figures:
        show(figure)
    return any(figure.missed for figure in figures)


if __name__ == "__main__":
    sys.exit(main())
