"""Calibration's pure functions, on simulated judges whose faults are known, and on two public data sets."""

import numpy as np
import pytest

from judges import JudgeSettings, Scorecard
from judges.calibration import estimates
from judges.calibration.agreements import Item, agreement, overruled
from judges.calibration.fitting import fit
from judges.calibration.labels import Gold, Label, resolve
from judges.calibration.pairwise import Contest, choice_agreement, fit_choices
from judges.calibration.report import calibrate, falls
from judges.scorecard import Choice, Confidence, Judgement
from loadtest import agreement as benchmark
from tests.absent import need_data


def item(human, length=None, model=None, confidence=Confidence.HIGH, **judges):
    judgements = tuple(Judgement(name, {"quality": score}, confidence) for name, score in judges.items())
    scores = {"quality": float(np.median(list(judges.values())))}
    return Item(Gold({"quality": human}), Scorecard(scores, judgements, audited=True), length, model)


def on_scale(value):
    return int(min(max(round(value), 1), 5))


@pytest.mark.parametrize(
    ("given", "score", "needs_labeller"),
    [
        ([("ann", 4)], 4, True),
        ([("ann", 4), ("bo", 5)], 4.5, False),
        ([("ann", 2), ("bo", 5)], None, True),
        ([("ann", 2), ("bo", 5), ("cy", 4)], 4, False),
        ([("ann", 2), ("Ann ", 5)], 5, True),
    ],
)
def test_two_labellers_settle_an_item_and_a_third_settles_a_conflict(given, score, needs_labeller):
    gold = resolve(Label("1", labeller, {"quality": value}) for labeller, value in given)
    assert (gold.scores.get("quality"), gold.needs_labeller) == (score, needs_labeller)


@pytest.mark.parametrize(
    ("picks", "preferred"), [([1, 1], 1), ([1, -1], None), ([1, -1, -1], -1), ([0, 1], 1)]
)
def test_choices_are_resolved_alike(picks, preferred):
    assert resolve(Label("1", str(n), preferred=pick) for n, pick in enumerate(picks)).preferred == preferred


def test_agreement_on_a_table_small_enough_to_count():
    sure = [item(human, a=judged) for human, judged in [(1, 1), (2, 4), (2, 3), (4, 2), (5, 5), (5, 5)]]
    row = agreement([*sure, item(3, a=5, confidence=Confidence.LOW)], "quality", "a")
    assert row.confusion[1] == [0, 0, 1, 1, 0]
    assert (row.precision.value, row.recall.value) == (1 / 2, 1 / 3)
    assert {level: rate.value for level, rate in row.accuracy.items()} == {"high": 0.5, "low": 0}
    assert row.kappa.value == pytest.approx(0.591928251)  # as scikit-learn's cohen_kappa_score gives it
    assert row.flagged


def test_intervals_cover_the_truth_about_19_times_in_20():
    random = np.random.default_rng(1)

    def sample(size):
        human = random.integers(1, 6, size).astype(float)
        return np.clip(np.round(human + random.normal(0, 1, size)), 1, 5), human

    def kappa(judged, human):
        return estimates.kappa(estimates.confusion(judged, human))

    for measure in (estimates.spearman, estimates.kendall, kappa):
        truth = measure(*sample(50_000)).value
        assert np.mean([not measure(*sample(100)).excludes(truth) for _ in range(150)]) >= 0.9


def test_biases_are_found_where_they_were_planted_and_not_where_long_is_truly_better():
    random = np.random.default_rng(2)
    items = []
    for human, extra, own in random.integers([2, -2, 0], [5, 3, 2], (400, 3)).tolist():
        noise = random.normal(0, 0.3)
        fair, biased = on_scale(human + noise), on_scale(human + noise + 0.3 * extra + 0.5 * own)
        items.append(
            item(human, 2 ** (human + extra + 4), "gpt-5" if own else "claude", fair=fair, biased=biased)
        )
    fair, biased = (agreement(items, "quality", name, ["openai/gpt-4o"]) for name in ("fair", "biased"))
    assert not any([fair.length_bias.excludes(0), fair.family_bias.excludes(0)])
    assert (biased.length_bias.value, biased.family_bias.value) == pytest.approx((0.3, 0.5), abs=0.1)


def test_fitted_weights_rescue_a_good_judge_from_a_poor_majority():
    rows = np.random.default_rng(3).integers(1, 6, (200, 4)).tolist()
    items = [item(human, 10**size, good=human, b=b, c=c) for human, b, c, size in rows]
    result = fit(items, "quality", {"good": 1, "b": 1, "c": 1}, splits=5)
    assert result.configured < 0.7 < 0.99 < result.fitted
    assert result.weights["good"] > 0.9
    assert result.length is None


def test_gain_is_held_out_so_that_noise_earns_none():
    rows = np.random.default_rng(4).integers(1, 6, (200, 21)).tolist()
    items = [item(row[0], **{f"j{n}": score for n, score in enumerate(row[1:])}) for row in rows]
    assert fit(items, "quality", {f"j{n}": 1 for n in range(20)}, splits=5).fitted < 0.12


def test_length_is_corrected_where_that_helps():
    rows = np.random.default_rng(5).integers([2, -2], [5, 3], (200, 2)).tolist()
    items = [item(human, 2 ** (8 + extra), a=on_scale(human + 0.45 * extra)) for human, extra in rows]
    result = fit(items, "quality", {"a": 1}, splits=5)
    assert result.length.per_doubling == pytest.approx(0.4, abs=0.1)
    assert result.corrected > result.fitted + 0.05


def test_position_bias_shows_and_a_contrary_judge_weighs_less_than_nothing():
    contests = [
        Contest(Gold({}, preferred=gold), (Choice("first", -1, 1), Choice("contrary", -gold, -gold)))
        for gold in [1, -1] * 20
    ]
    assert [choice_agreement(contests, name).position_bias.value for name in ("first", "contrary")] == [
        1,
        0.5,
    ]
    result = fit_choices(contests, {"first": 1, "contrary": 1}, splits=2)
    assert (result.configured, result.fitted, result.calls) == (0, 1, 0.5)


def test_pairwise_weights_are_those_of_a_penalised_logistic_regression():
    # People's choice, then the votes of judges a, b and c.
    rows = [(1, 1, 1, -1), (1, 1, 0, -1), (-1, -1, -1, 1), (-1, -1, 1, 0), (1, -1, 1, 1)] * 6
    contests = [
        Contest(Gold({}, preferred=gold), (Choice("a", a, a), Choice("b", b, b), Choice("c", c, c)))
        for gold, a, b, c in rows
    ]
    result = fit_choices(contests, {"a": 1, "b": 1, "c": 1}, splits=1)
    # As scikit-learn's LogisticRegression(fit_intercept=False, C=1) gives them.
    assert result.weights == pytest.approx({"a": 1.7795, "b": 1.3367, "c": 0.5673}, abs=2e-4)


def test_audit_measures_how_often_high_is_wrong():
    items = [item(0, a=5, b=2, c=3), item(0, a=5, b=4, c=4), item(0, a=5, b=1, confidence=Confidence.LOW)]
    rate = overruled(each.scorecard for each in items)
    assert (rate.value, rate.count) == (0.5, 2)


def test_thin_gold_set_is_warned_of_and_a_sound_one_is_not():
    def warnings(count, labellers, refusals):
        golds = [Gold({"quality": n % 5 + 1}, labellers, should_refuse=n < refusals) for n in range(count)]
        items = [Item(gold, item(0, a=gold.scores["quality"]).scorecard) for gold in golds]
        return " ".join(calibrate(items, [JudgeSettings(model="a")], ["quality"], splits=1).warnings)

    assert warnings(100, 2, 10) == ""
    assert "should be refused are 9 of 100" in warnings(100, 2, 9)
    assert all(words in warnings(3, 1, 1) for words in ("Too few labels", "Only one person", "No weights"))


def test_judge_that_gives_everything_a_five_has_fallen():
    report = calibrate([item(n % 5 + 1, a=5) for n in range(40)], [JudgeSettings(model="a")], ["quality"])
    assert [row.flagged for row in report.agreement] == [True, True]
    assert len(falls({"quality": 0.8, "unlabelled": 0.8}, report, 0.05)) == 1


@pytest.mark.parametrize("name", ["llmbar", "hanna"])
def test_public_data_meets_its_targets(name):
    figures = list(getattr(benchmark, name)(need_data(name), splits=10))
    assert [figure for figure in figures if not figure.met] == []
    assert sum(bool(figure.target) for figure in figures) >= 2
