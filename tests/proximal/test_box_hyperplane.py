"""The box cut by a hyperplane, against root finding and linear programming."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq, linprog

import fastprox as fp
from fastprox.proximal.box_hyperplane import BoxHyperplane


def random_set(seed):
    """Some normals are zero, and some bounds are equal or, for odd seeds, infinite."""
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 40)
    inside, normal = rng.standard_normal(n), rng.standard_normal(n) * (rng.random(n) < 0.8)
    normal[0] = 1.0
    widths = [0, 0.1, 1, np.inf if seed % 2 else 3]
    lower, upper = inside - rng.choice(widths, n), inside + rng.choice(widths, n)
    return rng, BoxHyperplane(lower, upper, normal, normal @ inside)


@pytest.mark.parametrize("seed", range(60))
def test_prox_is_the_projection(seed):
    rng, g = random_set(seed)
    v = rng.standard_normal(g.size) * 10.0 ** rng.integers(-2, 3)

    def point(t):
        return np.clip(v - t * g.normal, g.lower, g.upper)

    x = g.prox(v, 0.7)
    assert g.value(x) == 0
    if g.normal @ point(1e8) < g.offset < g.normal @ point(-1e8):
        t = brentq(lambda t: g.normal @ point(t) - g.offset, -1e8, 1e8, xtol=1e-14)
        assert_allclose(x, point(t), rtol=0, atol=1e-10)


@pytest.mark.parametrize("seed", range(60))
def test_conjugate_is_the_support_function(seed):
    rng, g = random_set(seed)
    y = np.round(rng.standard_normal(g.size), 1) * np.where(g.normal, g.normal, 1)  # with ties
    best = linprog(-y, A_eq=[g.normal], b_eq=[g.offset], bounds=np.c_[g.lower, g.upper])
    expected = -best.fun if best.success else np.inf
    assert fp.Conjugate(g).value(y) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("distance", [1e-20, 1, 1e6])
def test_a_projection_counts_as_feasible(dtype, distance):
    rng = np.random.default_rng(0)
    signs = rng.choice([-1.0, 1.0], 500)
    g = BoxHyperplane(-1 / 500, 0, signs)
    x = g.prox((distance * (signs + rng.standard_normal(500) / 500)).astype(dtype), 1)
    assert x.dtype == dtype
    assert g.value(x) == 0


def test_points_off_the_plane_or_out_of_the_box_are_infeasible():
    g = BoxHyperplane(0, 1, [1, 1], 1)
    assert g.value([0.25, 0.75]) == 0
    assert g.value([0.25, 0.75 + 1e-9]) == g.value([-0.5, 1.5]) == np.inf


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, 1, [1, 1], 2.5), "misses the box"),
        ((1, 0, [1, 1]), "lower is above upper"),
        ((0, 1, [0, 0]), "normal must not be all zero"),
        ((0, [1, 1, 1], [1, 1]), "same shape"),
        ((0, 1, [1, np.nan]), "normal contains NaN"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        BoxHyperplane(*arguments)
