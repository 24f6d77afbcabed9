import json

import numpy as np
import pytest

import fastprox as fp


class Fixture:
    """The part of pytest-benchmark's fixture that the helper uses."""

    def __init__(self):
        self.extra_info, self.answers = {}, []

    def __call__(self, function):
        self.answers.append(function())
        return self.answers[-1]


def halving():
    """PG at step 1/2 halves the distance to the solution, which is 1, at each iteration."""
    return fp.Problem(fp.Quadratic(np.eye(2), -np.ones(2)))


@pytest.mark.parametrize(
    "method", [fp.ProximalGradient(0.5), fp.BlackBox(lambda n: np.full(2, 1 - 0.5**n))]
)
def test_times_just_the_work_that_reaches_tol(method):
    fixture = Fixture()
    fp.time_to_accuracy(fixture, halving(), method, tol=1e-6)
    np.testing.assert_array_equal(fixture.answers, [[1 - 0.5**20] * 2])
    info = json.loads(json.dumps(fixture.extra_info, allow_nan=False))
    assert info["iterations"] == 20
    assert info["error"] == pytest.approx(0.5**20)
    assert info["curve"]["error"][:3] == pytest.approx([1, 0.5, 0.25])


def test_a_method_that_falls_short_fails_the_test_untimed():
    fixture = Fixture()
    with pytest.raises(AssertionError, match="did not reach 1e-06: out of budget"):
        fp.time_to_accuracy(fixture, halving(), fp.ProximalGradient(0.5), max_epochs=5)
    assert not fixture.answers
