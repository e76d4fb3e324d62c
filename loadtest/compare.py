"""python -m loadtest.compare [ROWS]: the CPU time of `shadow compare`, beside the released commit's.

Both read one seeded CSV file at the same time. Each row has an id, a slice, and both sides' correctness,
success, latency and cost. Latencies and costs hardly ever repeat.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from loadtest import released
from loadtest.figures import Figure, show

ROWS = 1_000_000
_METRICS = ("correctness", "success", "latency", "cost")


def write_pairs(path: Path, rows: int) -> None:
    chance = random.Random(0)

    def side() -> str:
        score, latency = chance.choice((2, 3, 4, 4, 5, 5)), chance.lognormvariate(0.5, 0.6)
        return f"{score},{int(score > 2)},{latency:.6f},{chance.lognormvariate(-5, 0.7):.8f}"

    columns = [f"{name}_{metric}" for name in ("production", "candidate") for metric in _METRICS]
    with path.open("w") as file:
        print("id", "slice", *columns, sep=",", file=file)
        for row in range(rows):
            file.write(f"case-{row},{chance.choice(('refunds', 'orders', 'returns'))},{side()},{side()}\n")


def start(folder: Path, name: str, environment: dict[str, str]) -> subprocess.Popen:
    command = [sys.executable, "-m", "shadow", "compare", "pairs.csv", "--json"]
    with (folder / name).open("w") as output:
        return subprocess.Popen(command, cwd=folder, env=os.environ | environment, stdout=output)


def cpu_seconds(process: subprocess.Popen) -> float:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_utime + usage.ru_stime


def findings(path: Path) -> object:
    """Returns the verdict, with the means that show that every row was read alike."""
    verdict = json.loads(path.read_text())
    means = [verdict["metrics"][metric][side] for metric in _METRICS for side in ("production", "candidate")]
    return verdict["verdict"], verdict["pairs"], [f"{mean:.9g}" for mean in means]


def main() -> int:
    rows = int(sys.argv[1]) if sys.argv[1:] else ROWS
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_pairs(folder / "pairs.csv", rows)
        processes = start(folder, "released", released.environment()), start(folder, "current", {})
        before, after = map(cpu_seconds, processes)
        assert findings(folder / "released") == findings(folder / "current")
    figures = [
        Figure(f"compare, {rows:,} rows: CPU time, released", before, "s"),
        Figure("  this commit", after, "s"),
        Figure("  this commit over the released", after / before, "x", at_most=1 / 3),
    ]
    for figure in figures:
        show(figure)
    return any(figure.missed for figure in figures)


if __name__ == "__main__":
    sys.exit(main())
