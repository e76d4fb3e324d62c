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
    parser.add_argument(
        "parts", nargs="*", help="cpu, latency, chunks, faults, memory or soak (default: all)"
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--soak-minutes", type=float, default=10)
    options = parser.parse_args()
    timed = (speed.cpu, speed.latency, speed.chunks, speed.faults)
    parts = {part.__name__: partial(part, rounds=options.rounds) for part in timed}
    parts |= {"memory": memory.memory, "soak": partial(memory.soak, minutes=options.soak_minutes)}
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no part is named {min(unknown)}")
    if not (NGINX and shutil.which("wrk")):
        parser.error("this needs nginx and wrk on PATH")
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    missed = False
    for name in options.parts or parts:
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
