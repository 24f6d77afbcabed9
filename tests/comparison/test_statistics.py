import math

import numpy as np
import pytest
from scipy import stats

from fastprox.comparison.statistics import TIMING_NOISE
from tests.comparison.cases import curve, made_up


def test_the_two_rules_for_reaching_a_level():
    wavy = curve("a", 5.0, errors=[1, 0.01, 0.5, 0.05, 0.02, 0.03])
    assert (wavy.cost_to(0.1, rule="first"), wavy.cost_to(0.1)) == (1, 3)
    assert (wavy.cost_to(0.025, rule="first"), wavy.cost_to(0.025)) == (1, math.inf)
    assert wavy.cost_to(2) == 0


def test_runs_that_fall_short_count_against_the_median():
    comparison = made_up({"a": [1, 2]})
    comparison.curves.append(curve("a", 9, 2, errors=[1, 0.5], outcome="out of time"))
    assert comparison.cost("a") == (2, 1, math.inf)
    assert "a: out of time in 1 of 3 runs" in str(comparison)


@pytest.mark.parametrize("runs", [4, 5, 8, 20])
def test_the_interval_ends_where_a_rank_test_changes_its_mind(runs):
    ours, theirs = np.random.default_rng(runs).lognormal([[0], [1]], 0.3, (2, runs))
    ratio, low, high = made_up({"a": ours, "b": theirs}).speed_up("a", "b")
    assert ratio == pytest.approx(np.median(theirs) / np.median(ours))
    for end, outwards in ((low * (1 + TIMING_NOISE), -1e-9), (high / (1 + TIMING_NOISE), 1e-9)):
        assert stats.mannwhitneyu(ours * (end + outwards), theirs, method="exact").pvalue <= 0.05
    assert low < ratio < high


def test_equal_methods_seldom_have_a_winner():
    rng = np.random.default_rng(0)
    races = [
        made_up(dict(zip("ab", rng.lognormal(0, 0.5, (2, 5)), strict=True))) for _ in range(300)
    ]
    assert sum(race.winner() is not None for race in races) <= 15


def test_a_winner_needs_a_clear_lead_and_enough_runs():
    steady = np.linspace(1, 1.01, 5)
    clear = made_up({"a": 2 * steady, "b": steady})
    assert clear.winner() == "b"
    assert "b, 2 times as fast as a" in str(clear)
    assert clear.speed_ups().records[0]["verdict"] == "faster"
    close = made_up({"a": 1.04 * steady, "b": steady})
    assert close.winner() is None
    assert "No winner" in str(close)
    assert close.speed_ups().records[0]["verdict"] == "within the noise"
    assert made_up({"a": [9], "b": [1]}).winner() is None


def test_a_run_cut_off_early_proves_nothing():
    comparison = made_up({"a": np.linspace(1, 1.01, 5)})
    comparison.curves.append(curve("b", 0.5, errors=[1, 0.1], outcome="out of time"))
    assert comparison.winner() is None
    comparison.curves[-1] = curve("b", 5.0, errors=[1, 0.1], outcome="out of time")
    assert comparison.winner() == "a"
