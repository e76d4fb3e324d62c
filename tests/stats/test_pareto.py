from stats.pareto import Version, dominated_by

BEST = Version("best", 4.8, 0.02, 3)


def test_a_trade_off_is_not_dominated_and_a_plainly_worse_version_is():
    versions = [
        BEST,
        Version("cheap", 4.0, 0.001, 3),
        Version("fast", 4.0, 0.05, 1),
        Version("old", 4.5, 0.03, 3),
    ]
    assert [dominated_by(version, versions) for version in versions] == [(), (), (), ("best",)]


def test_a_lead_within_the_noise_dominates_nothing():
    assert dominated_by(Version("twin", 4.79, 0.0201, 3.05), [BEST]) == ()


def test_an_unknown_cost_is_neither_free_nor_dear():
    assert dominated_by(Version("worse", 4.0, None, 3), [BEST]) == ()
    assert dominated_by(BEST, [Version("better", 5.0, None, 3)]) == ()


def test_quality_alone_decides_where_nothing_else_is_measured():
    assert dominated_by(Version("b", 4.0), [Version("a", 4.8), Version("unscored", None)]) == ("a",)
