"""What one long conversation costs the evaluator, as a ratio to one of half its length.

The agent is scripted, and gives short answers of one size. Each turn is read, followed, replayed over
loopback, graded, redacted and written to the embedded store. Time is CPU time. Memory is the number of blocks
that Python holds beyond those before the first turn, since tracing their bytes would be most of the time.
"""

import asyncio
import gc
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from loadtest.figures import Figure, show
from shadow.config import Config
from shadow.conversations.journal import StoredJournal
from shadow.evaluation.evaluator import Evaluator
from shadow.formats.redaction.redactor import Redactor
from shadow.worker.rows import candidate_rows, production_rows
from stats.store import open_store
from tests.shadow.conversations.rig import SALT, Stage
from tests.shadow.conversations.servers import Agent

TURNS = 500
# A cost that grows with the square of the length gives 4. A linear one gives 2, or a little more, since the
# first hundred turns are judged with a shorter history than the rest.
AT_MOST = 2.6
# An evaluator writes many samples' results at once, since a write costs much the same whatever it holds.
TURNS_PER_WRITE = 25


@dataclass(frozen=True)
class Cost:
    seconds: float
    blocks: int
    journal: int
    sent: int


async def converse(protocol: str, folder: Path) -> dict[int, Cost]:
    """Returns the cost so far at half of the turns, and at their end."""
    async with Stage() as stage:
        stage.production.remembers, twin = 1, Agent(remembers=1)
        samples = await stage.samples(protocol, [f"Question {number:03}? " * 10 for number in range(TURNS)])
        config = Config(graders=[{"name": "heard", "type": "pattern", "pattern": "Heard"}])
        store = await stage.stack.enter_async_context(open_store(config.store, folder))
        stage.journal = StoredJournal(store, SALT, config.queue.retention)
        stage.stack.callback(asyncio.create_task(stage.journal.run()).cancel)
        ask = await stage.candidate(twin)
        evaluator = Evaluator(config.build_panel(), Redactor(config.redaction))
        await store.check()

        costs, blocks_before, began = {}, _blocks(), time.process_time()
        rows = []
        for count, sample in enumerate(samples, 1):
            case = await stage.follow(sample)
            evaluation = await evaluator.score(case, {"twin": await ask(case)})
            assert evaluation.pairs["twin"].identical
            rows += [*production_rows(evaluation), *candidate_rows(evaluation, {"twin": "twin"})]
            if count % TURNS_PER_WRITE == 0:
                await store.insert(sorted(rows, key=lambda row: row.table))
                rows.clear()
            if count in (TURNS // 2, TURNS):
                ((stored,),) = await store.columns("SELECT sum(length(entry)) FROM conversations")
                costs[count] = Cost(
                    time.process_time() - began, _blocks() - blocks_before, stored, twin.received
                )
        return costs


def _blocks() -> int:
    gc.collect()
    return sys.getallocatedblocks()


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
            Figure(f"{protocol}: memory", whole.blocks / half.blocks, "x", at_most=AT_MOST),
            Figure(f"{protocol}: stored history", whole.journal / half.journal, "x", at_most=AT_MOST),
            Figure(f"{protocol}: CPU time for a turn", 1000 * whole.seconds / TURNS, "ms"),
        ]
    for figure in figures:
        show(figure)
    return any(figure.missed for figure in figures)


if __name__ == "__main__":
    sys.exit(main())
