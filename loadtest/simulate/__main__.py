"""Prints each section as a Markdown table. Exits with 1 if a target is missed."""

import argparse
import sys

import numpy as np

from loadtest.simulate.figures import SECTIONS


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m loadtest.simulate", description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="runs a cell")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", action="append", choices=SECTIONS)
    arguments = parser.parse_args()
    missed = False
    for name in arguments.only or SECTIONS:
        print(f"\n{SECTIONS[name].__doc__}\n\n| case | Shadow | target | naive |\n|---|---|---|---|")
        for figure in SECTIONS[name](arguments.runs, np.random.default_rng(arguments.seed)):
            target = figure.target if figure.met else f"{figure.target}: MISSED"
            print(f"| {figure.name} | {figure.value} | {target} | {figure.naive} |", flush=True)
            missed |= not figure.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
