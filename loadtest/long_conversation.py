"""What one long conversation costs the evaluator, as a ratio to one of half its length.

The agent is scripted, and gives short answers of one size. Each turn is read, followed, replayed over
loopback, graded, redacted and written to the embedded store. Time is CPU time, and memory is Python's peak.
"""

import asyncio
import sys
import tempfile
import time
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

from loadtest.figures import Figure, show
from sampler import Salt
from shadow.config import Config
from shadow.conversations.journal import StoredJournal
from shadow.seal.seals import Seals
from shadow.worker.budget import Budget
from shadow.worker.pipeline import Pipeline
from shadow.worker.rows import candidate_rows, production_rows
from stats.store import open_store
from tests.shadow.conversations.rig import Stage
from tests.shadow.conversations.servers import Agent

TURNS = 500
# A cost that grows with the square of the length gives 4. A linear one gives 2, or a little more, since the
# first hundred turns are judged with a shorter history than the rest.
AT_MOST = 2.6


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_memory: int
    journal: int
    sent: int


async def converse(protocol: str, folder: Path) -> dict[int, Cost]:
    """Returns the cost so far at half of the turns, and at their end."""
    async with Stage() as stage:
        stage.production.remembers, twin = 1, Agent(remembers=1)
        samples = await stage.samples(protocol, [f"Question {number:03}? " * 10 for number in range(TURNS)])
        config = Config(
            data_dir=folder,
            candidates=[{"name": "twin", "url": await stage.serve(twin), "side_effects": "none"}],
            graders=[{"name": "heard", "type": "pattern", "pattern": "Heard"}],
        )
        store = await stage.stack.enter_async_context(open_store(config.store, folder))
        journal = StoredJournal(store, Salt("any"), config.queue.retention)
        stage.stack.callback(asyncio.create_task(journal.run()).cancel)
        seals = await stage.stack.enter_async_context(Seals(config))
        pipeline = Pipeline(config, Budget(config.budget, "boot", 1800), Salt("any"), journal, seals)
        await stage.stack.enter_async_context(pipeline.connected())
        await store.check()

        costs, began = {}, time.process_time()
        tracemalloc.start()
        for count, sample in enumerate(samples, 1):
            case = await pipeline.read(sample, ())
            evaluation = await pipeline.score(case, await pipeline.ask(case))
            assert evaluation.pairs["twin"].identical
            await store.insert([*production_rows(evaluation), *candidate_rows(evaluation, {"twin": "twin"})])
            if count in (TURNS // 2, TURNS):
                ((stored,),) = await store.columns("SELECT sum(length(entry)) FROM conversations")
                peak = tracemalloc.get_traced_memory()[1]
                costs[count] = Cost(time.process_time() - began, peak, stored, twin.received)
        tracemalloc.stop()
        return costs


def main() -> int:
    figures = []
    for protocol in sys.argv[1:] or ["a2a", "responses"]:
        with tempfile.TemporaryDirectory() as folder:
            costs = asyncio.run(converse(protocol, Path(folder)))
        half, whole = costs[TURNS // 2], costs[TURNS]
        # A chain's whole history is sent with every turn, so there it is what is sent that grows faster.
        sent = whole.sent / half.sent
        figures += [
            Figure(f"{protocol}: bytes sent, {TURNS} turns over {TURNS // 2}", sent, "x"),
            Figure(f"{protocol}: CPU time", whole.seconds / half.seconds, "x", at_most=AT_MOST * sent / 2),
            Figure(f"{protocol}: peak memory", whole.peak_memory / half.peak_memory, "x", at_most=AT_MOST),
            Figure(f"{protocol}: stored history", whole.journal / half.journal, "x", at_most=AT_MOST),
            Figure(f"{protocol}: peak memory at {TURNS} turns", whole.peak_memory / 2**20, "MiB"),
        ]
    for figure in figures:
        show(figure)
    return any(figure.missed for figure in figures)


if __name__ == "__main__":
    sys.exit(main())
