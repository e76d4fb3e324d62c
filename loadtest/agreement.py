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

from judges.calibration.agreements import Item, agreement
from judges.calibration.fitting import fit
from judges.calibration.labels import Gold
from judges.calibration.pairwise import Contest, choice_agreement, fit_choices
from judges.scorecard import Choice, Judgement, Scorecard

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
    arguments = parser.parse_args()
    missed = False
    for benchmark in (llmbar, hanna):
        print(f"{benchmark.__name__}, held out over {arguments.splits} half splits")
        for figure in benchmark(arguments.folder / benchmark.__name__, arguments.splits):
            print(f"  {figure.name:42}{figure.value:<8.3g}{figure.target}{'' if figure.met else '  MISSED'}")
            missed |= not figure.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
