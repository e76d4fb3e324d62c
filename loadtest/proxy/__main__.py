"""python -m loadtest.proxy [PART ...]: prints each figure, and exits 1 if one misses its target."""

import argparse
import resource
import shutil
import sys
from functools import partial

import uvloop

from loadtest.proxy import memory, speed
from loadtest.proxy.rig import NGINX, Figure, Rig
from tests.kafka import KafkaAbsent


def show(figure: Figure) -> None:
    bounds = {"at most": figure.at_most, "at least": figure.at_least}
    target = "".join(f"{word} {bound:g}" for word, bound in bounds.items() if bound is not None)
    value = f"{figure.value:,.0f}" if figure.value >= 100 else f"{figure.value:.3g}"
    print(f"{figure.name:52}{value:>9} {figure.unit:3} {target}{'  MISSED' * figure.missed}", flush=True)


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
