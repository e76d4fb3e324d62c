"""python -m loadtest.proxy [PART ...]: prints each figure, and exits 1 if one misses its target."""

import argparse
import resource
import shutil
import sys
from functools import partial

import uvloop

from loadtest.figures import show
from loadtest.proxy import memory, speed
from loadtest.proxy.rig import NGINX, Rig
from tests.kafka import KafkaAbsent


async def main() -> bool:
    parser = argparse.ArgumentParser(prog="python -m loadtest.proxy")
    parser.add_argument("parts", nargs="*", help="cpu, latency, chunks, faults, memory, or soak if named")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--soak-minutes", type=float, default=10)
    options = parser.parse_args()
    rounds = {"rounds": options.rounds} if options.rounds else {}
    timed = (speed.cpu, speed.latency, speed.chunks, speed.faults)
    usual = {part.__name__: partial(part, **rounds) for part in timed} | {"memory": memory.memory}
    parts = usual | {"soak": partial(memory.soak, minutes=options.soak_minutes)}
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no part is named {min(unknown)}")
    if not (NGINX and shutil.which("wrk")):
        parser.error("this needs nginx and wrk on PATH")
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    missed = False
    for name in options.parts or usual:
        try:
            async with Rig() as rig:
                figures = await parts[name](rig)
        except KafkaAbsent as reason:
            parser.error(f"{name} needs Apache Kafka: {reason}")
        for figure in figures:
            show(figure)
            missed |= figure.missed
    return missed


sys.exit(uvloop.run(main()))
