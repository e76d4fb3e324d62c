from stats.pareto import Version, dominated_by, frontier

BEST = Version("best", 4.8, 0.02, 3)


def test_the_frontier_keeps_every_trade_off_and_drops_the_rest():
    versions = [
        BEST,
        Version("cheap", 4.0, 0.001, 3),
        Version("fast", 4.0, 0.05, 1),
        Version("old", 4.5, 0.03, 3),
    ]
    assert frontier(versions) == ("best", "cheap", "fast")
    assert dominated_by(versions[-1], versions) == ("best",)


def test_a_lead_within_the_noise_dominates_nothing():
    assert dominated_by(Version("twin", 4.79, 0.0201, 3.05), [BEST]) == ()


def test_an_unknown_cost_is_neither_free_nor_dear():
    assert frontier([BEST, Version("worse", 4.0, None, 3)]) == ("best", "worse")
    assert frontier([BEST, Version("better", 5.0, None, 3)]) == ("best", "better")
    assert frontier([Version("a", 4.8), Version("b", 4.0), Version("unscored", None)]) == ("a",)
