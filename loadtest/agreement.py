"""The panel's voting and calibration against people's labels, on the recorded judges of two public data sets.

    python -m loadtest.agreement FOLDER

FOLDER holds llmbar/pairs.jsonl, llmbar/published.jsonl and hanna/scores.jsonl, which docs/calibration.md
describes. No model is called. The exit status is 1 if a target is missed.
"""

import argparse
import json
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from judges.calibration.agreements import Item, agreement
from judges.calibration.fitting import fit
from judges.calibration.labels import Gold
from judges.calibration.pairwise import Contest, choice_agreement, fit_choices
from judges.scorecard import Choice, Judgement, Scorecard
from loadtest import people_agreement
from loadtest.simulate.people import MOST_ERRORS, error_rates, mean_labels

CRITERIA = ("relevance", "coherence", "empathy", "surprise", "engagement", "complexity")
# Kendall's tau times 100, from Chhun, Suchanek and Clavel, TACL 2024.
PUBLISHED_KENDALL = {
    "Beluga-13B/p1": (21, 26, 27, 17, 26, 32),
    "Llama-13B/p1": (16, 18, 15, 12, 11, 26),
    "Mistral-7B/p1": (22, 22, 20, 13, 21, 23),
    "ChatGPT/p1": (15, 22, 20, 5, 19, 27),
}
VANILLA = [f"{model}/Vanilla" for model in ("GPT-4", "PaLM2", "LLaMA2", "Falcon", "ChatGPT")]
# LLMBar numbers its outputs. The first is taken as the reference.
SIDE = {1: -1, 2: 1, None: None}


class Figure(NamedTuple):
    name: str
    value: float
    target: str = ""
    met: bool = True


def llmbar(folder: Path, splits: int) -> Iterator[Figure]:
    pairs = _read(folder / "pairs.jsonl")
    contests = [_contest(pair, pair["judges"]) for pair in pairs]
    published = _read(folder / "published.jsonl")
    same = 0
    for row in published:
        subset = [each for each, pair in zip(contests, pairs, strict=True) if pair["subset"] == row["subset"]]
        ours = choice_agreement(subset, row["judge"])
        # LLMBar counts two unreadable replies as consistent.
        counts = (ours.count, ours.right_reference_first, ours.right_reference_second, ours.right_both)
        same += (*counts, ours.consistent + ours.unread) == tuple(
            row[name] for name in ("n", "correct_ab", "correct_ba", "correct_both", "equal")
        )
    yield Figure("published rows of counts reproduced", same, f"= {len(published)}", same == len(published))

    vanilla = [_contest(pair, VANILLA) for pair in pairs]
    result = fit_choices(vanilla, dict.fromkeys(VANILLA, 1), splits)
    assert result is not None
    yield Figure("accuracy, equal weights", result.configured)
    yield Figure("accuracy, best judge", max(result.judges.values()))
    yield Figure("accuracy, fitted", result.fitted, ">= 0.865", result.fitted >= 0.865)
    yield Figure("accuracy, most confident 70%", result.confident, ">= 0.93", result.confident >= 0.93)
    yield Figure("share of calls", result.calls, "<= 0.55", result.calls <= 0.55)


def hanna(folder: Path, splits: int) -> Iterator[Figure]:
    stories = [story for story in _read(folder / "scores.jsonl") if story["system"] != "Human"]
    items = [
        Item(
            Gold({name: fmean(ratings) for name, ratings in story["human"].items()}, labellers=3),
            Scorecard(
                judgements=tuple(Judgement(judge, scores) for judge, scores in story["judges"].items())
            ),
        )
        for story in stories
    ]
    same = 0
    for judge, values in PUBLISHED_KENDALL.items():
        for name, value in zip(CRITERIA, values, strict=True):
            tau = agreement(items, name, judge).kendall
            same += tau is not None and round(tau.value * 100) == value
    yield Figure("published Kendall values reproduced", same, "= 24", same == 24)

    judges = dict.fromkeys(stories[0]["judges"], 1.0)
    fits = [each for name in CRITERIA if (each := fit(items, name, judges, splits))]
    best = max(fmean(each.judges[judge] for each in fits) for judge in judges)
    fitted = fmean(each.fitted for each in fits)
    yield Figure("Spearman, best judge", best)
    yield Figure("Spearman, best judge of each criterion", fmean(max(each.judges.values()) for each in fits))
    yield Figure("Spearman, equal weights", fmean(each.configured for each in fits))
    yield Figure("Spearman, fitted", fitted, "> best judge", fitted > best)


def people(folder: Path, runs: int) -> Iterator[Figure]:
    """Measures the gate on people's labels: its errors on the margin, and its labels near no change."""
    random = np.random.default_rng(0)
    pairs, stories = _read(folder / "llmbar/pairs.jsonl"), _read(folder / "hanna/scores.jsonl")
    stories = [story for story in stories if story["system"] != "Human"]
    on_the_margin = {
        "HANNA": people_agreement.hanna(stories, (0.2, 0.4), None, random),
        "GPT-4": people_agreement.llmbar(pairs, "GPT-4/Vanilla", 0.4, random),
        "ChatGPT": people_agreement.llmbar(pairs, "ChatGPT/Vanilla", 0.4, random),
        "GPT-4, longer": people_agreement.llmbar_longer(pairs, "GPT-4/Vanilla", random),
    }
    for name, case in on_the_margin.items():
        rates = error_rates(case, runs)
        yield Figure(f"{name}: promoted by judges", rates.judges_alone)
        errors = {
            "promoted by labels": rates.labels_alone,
            "promoted": rates.promoted,
            "blocked": rates.blocked,
        }
        for error, rate in errors.items():
            yield Figure(f"{name}: {error}", rate, f"<= {MOST_ERRORS}", rate <= MOST_ERRORS)
    for name, case, target in (
        ("HANNA", people_agreement.hanna(stories, (-0.1, 0.1), 0.3, random), None),
        ("GPT-4", people_agreement.llmbar(pairs, "GPT-4/Vanilla", 0.5, random), 150),
        ("ChatGPT", people_agreement.llmbar(pairs, "ChatGPT/Vanilla", 0.5, random), None),
    ):
        alone, hedged = mean_labels(case, runs)
        most = target or 1.05 * alone
        yield Figure(f"{name}: labels alone", alone)
        yield Figure(f"{name}: labels", hedged, f"<= {most:.0f}", hedged <= most)


def _contest(pair: Any, judges: Collection[str]) -> Contest:
    choices = (
        Choice(judge, SIDE[picks["ab"]], SIDE[picks["ba"]])
        for judge, picks in pair["judges"].items()
        if judge in judges
    )
    return Contest(Gold({}, preferred=SIDE[pair["gold"]]), tuple(choices))


def _read(path: Path) -> list[Any]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=200)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--only", action="append", choices=("llmbar", "hanna", "people"))
    arguments = parser.parse_args()
    held_out = f"held out over {arguments.splits} half splits"
    benchmarks = {
        "llmbar": (held_out, llmbar(arguments.folder / "llmbar", arguments.splits)),
        "hanna": (held_out, hanna(arguments.folder / "hanna", arguments.splits)),
        "people": (f"over {arguments.runs} runs", people(arguments.folder, arguments.runs)),
    }
    missed = False
    for name in arguments.only or benchmarks:
        method, figures = benchmarks[name]
        print(f"{name}, {method}")
        for figure in figures:
            print(f"  {figure.name:42}{figure.value:<8.3g}{figure.target}{'' if figure.met else '  MISSED'}")
            missed |= not figure.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
