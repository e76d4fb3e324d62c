"""python -m loadtest.evaluator [PART ...]: prints each figure, and exits 1 if one misses its target."""

import resource
import subprocess
import sys
import time
from statistics import median

import psutil

from loadtest.evaluator.rig import Rig
from loadtest.figures import Figure, ratio, show
from tests.absent import ROOT
from tests.kafka import Broker
from tests.waiting import eventually

_ROUNDS, _PAIRS = 6, 400


def cpu(rig):
    """Interleaved rounds, after one that warms both up."""
    evaluator, metric = rig.start_evaluator()

    def evaluate():
        target = metric() + _PAIRS
        rig.enqueue(_PAIRS)
        eventually(lambda: metric() >= target, seconds=600)

    evaluate()
    command = [sys.executable, "-m", "loadtest.evaluator.bare", f"{rig.judge_url}/v1", rig.judge.last]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as bare:

        def call():
            print(2 * _PAIRS, file=bare.stdin, flush=True)
            assert bare.stdout.readline()

        call()
        rounds = [(_cpu_of(evaluator, evaluate), _cpu_of(bare, call)) for _ in range(_ROUNDS)]
    assert rig.judge.calls == 4 * _PAIRS * (_ROUNDS + 1), rig.judge.calls
    ours, floor = (1000 * median(each) / _PAIRS for each in zip(*rounds, strict=True))
    return [
        Figure("evaluator CPU a pair", ours, "ms"),
        Figure("its two litellm calls alone", floor, "ms"),
        ratio("evaluator CPU over the bare calls'", *zip(*rounds, strict=True), at_most=1.5),
    ]


def backlog(rig):
    """Four minutes of a 10 s candidate and judge, with 100,000 samples waiting."""
    rig.candidate.delay = rig.judge.delay = 10
    rig.shadow.configure(evaluator={"concurrency": 500})
    rig.enqueue(100_000)
    evaluator, metric = rig.start_evaluator()
    eventually(lambda: metric() >= 1000, seconds=300)
    began, stored, readings = time.monotonic(), metric(), []
    while time.monotonic() - began < 240:
        waiting = rig.candidate.in_flight + rig.judge.in_flight / 2
        readings.append((metric("in_flight"), waiting, psutil.Process(evaluator.pid).memory_info().rss / 1e6))
        time.sleep(1)
    in_flight, waiting, memory = zip(*readings, strict=True)
    quarter = len(memory) // 4
    return [
        Figure("samples in flight, median", median(in_flight), "", at_least=500),
        Figure("of them, waiting on the candidate or judge, most", max(waiting), ""),
        Figure("pairs a second, of a possible 25", (metric() - stored) / (time.monotonic() - began), ""),
        Figure("evaluator memory", max(memory), "MB"),
        Figure(
            "last minute's memory over the first's",
            max(memory[-quarter:]) / max(memory[:quarter]),
            "x",
            at_most=1.05,
        ),
    ]


def scaling(rig):
    """One evaluator and then two, on Apache Kafka, each held to 12 samples by a 2 s judge."""
    rig.judge.delay = 2
    broker = rig.enter_context(Broker(rig.folder / "kafka"))
    rig.queue = {"kafka": broker.address}
    rig.shadow.configure(queue=rig.queue, evaluator={"concurrency": 12})
    rig.enqueue(5000)
    metrics, rates = [], []
    for _ in range(2):
        metrics.append(rig.start_evaluator()[1])
        eventually(lambda: metrics[-1]() >= 24)
        began, before = time.monotonic(), sum(metric() for metric in metrics)
        time.sleep(60)
        rates.append((sum(metric() for metric in metrics) - before) / (time.monotonic() - began))
    return [Figure("two evaluators' pairs a second over one's", rates[1] / rates[0], "x", at_least=1.8)]


def _cpu_of(process, work):
    before = sum(psutil.Process(process.pid).cpu_times()[:2])
    work()
    return sum(psutil.Process(process.pid).cpu_times()[:2]) - before


def main():
    parts = {part.__name__: part for part in (cpu, backlog, scaling)}
    if unknown := set(sys.argv[1:]) - parts.keys():
        sys.exit(f"No part is named {min(unknown)}. There are {', '.join(parts)}.")
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    missed = False
    for name in sys.argv[1:] or parts:
        with Rig() as rig:
            for figure in parts[name](rig):
                show(figure)
                missed |= figure.missed
    return missed


sys.exit(main())
