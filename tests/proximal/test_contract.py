"""One contract for every term in the catalogue."""

import functools
import pickle

import numpy as np
import pytest

import fastprox as fp
from fastprox.proximal.base import rounding_slack
from tests.proximal.catalogue import CASES, N

NONCONVEX = ["l0", "mcp", "scad", "separable blocks"]
CONVEX = [name for name in CASES if name not in NONCONVEX]
STEPS = (0.01, 0.6, 2.0, 5.0)


@functools.cache
def term(name):
    return CASES[name].make()


def points():
    """Near and far, with ties, with zeros, and all alike."""
    rng = np.random.default_rng(1)
    yield from (scale * rng.normal(size=N) for scale in (0.03, 0.3, 1, 1, 3, 10))
    yield rng.integers(-2, 3, N) * 1.1
    yield from (np.zeros(N), np.full(N, 1.3))


def test_the_table_holds_every_public_term():
    tested = {type(term(name)).__name__ for name in CASES}
    assert set(fp.proximal.__all__) - tested == {"Proximable", "Conjugate"}


@pytest.mark.parametrize("name", CASES)
def test_prox_and_value_match_the_naive_ones(name):
    g, case = term(name), CASES[name]
    assert g.convex == (name in CONVEX)
    for v in points():
        assert g.value(v) == pytest.approx(float(case.value(v)), abs=1e-12)
        for step in STEPS:
            x = g.prox(v, step)
            np.testing.assert_allclose(x, case.prox(v, step), atol=3e-6 if g.separable else 1e-6)
            assert g.value(x) == pytest.approx(float(case.value(x)), abs=1e-12)


@pytest.mark.parametrize("name", CONVEX)
def test_moreau_identity_and_fenchel_young(name):
    g, conjugate = term(name), fp.Conjugate(term(name))
    pairs = []
    for v in points():
        for step in STEPS:
            x, y = g.prox(v, step), conjugate.prox(v / step, 1 / step)
            np.testing.assert_allclose(x + step * y, v, atol=1e-11)
            pairs.append((x, g.value(x), y, conjugate.value(y)))
    xs, values, ys, conjugates = map(np.array, zip(*pairs, strict=True))
    excess = values[:, None] + conjugates - xs @ ys.T
    rounding = 1e-11 * (1 + abs(xs) @ abs(ys).T)
    assert (excess >= -rounding).all()
    assert (excess.diagonal() <= rounding.diagonal()).all()
    np.testing.assert_allclose(fp.Conjugate(conjugate).prox(v, 2.0), g.prox(v, 2.0), atol=1e-12)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.at_zero])
def test_a_threshold_of_zero(name):
    g = CASES[name].at_zero()
    for v in points():
        x = g.prox(v, 1.5)
        np.testing.assert_allclose(x, CASES[name].leaves(v), atol=1e-13)
        assert g.value(x) == 0
        if g.convex:
            assert fp.Conjugate(g).value(fp.Conjugate(g).prox(v, 1.5)) == 0


@pytest.mark.parametrize("name", CONVEX)
def test_a_projected_point_is_judged_feasible(name):
    for g in (term(name), fp.Conjugate(term(name))):
        for v in points():
            for scale in (1e-9, 1.0, 1e9):
                x = g.prox(scale * v, 0.7)
                assert np.isfinite(g.value(x))
                # As the certificate judges a float32 iterate.
                rounded = x.astype(np.float32).astype(np.float64)
                assert np.isfinite(g.compile(N, x.dtype).value(rounded, rounding_slack(np.float32)))


@pytest.mark.parametrize("name", CONVEX)
def test_what_a_term_says_of_its_domains(name):
    g, conjugate = term(name), fp.Conjugate(term(name))
    for y in points():
        assert not g.finite or np.isfinite(g.value(100 * y))
        assert not g.conjugate_is_finite or np.isfinite(conjugate.value(100 * y))
        if g.coercive:
            scale = g.dual_scale(y)
            assert 0 < scale <= 1
            assert np.isfinite(conjugate.value(scale * y))
            assert scale == 1 or conjugate.value(scale * (1 + 1e-9) * y) == np.inf


@pytest.mark.parametrize("name", CASES)
def test_nan_is_refused_and_the_term_stays_usable(name):
    g, v = term(name), np.linspace(-2, 3, N)
    expected = g.prox(v, 1.0)
    for bad, cause in ((np.nan, "NaN"), (np.inf, "infinity")):
        with pytest.raises(ValueError, match=rf"v contains {cause}.* at \[7\]"):
            g.prox(np.where(np.arange(N) == 7, bad, v), 1.0)
        np.testing.assert_array_equal(g.prox(v, 1.0), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(g)).prox(v, 1.0), expected)
    np.testing.assert_array_equal(v, np.linspace(-2, 3, N))


@pytest.mark.parametrize("name", CASES)
def test_solve_finds_a_fixed_point_of_the_naive_prox(name):
    rng = np.random.default_rng(2)
    A, b = rng.normal(size=(4 * N, N)) / 7, 4 * rng.normal(size=4 * N)
    # Plain functions keep the method in Python, which spares compiling it for each term.
    f = fp.SmoothFunction(
        lambda x: (A @ x - b) @ (A @ x - b) / 2, lambda x: A.T @ (A @ x - b), size=N
    )
    x = fp.solve(fp.Problem(f, term(name)), tol=1e-10).x
    step = 0.1 if name in CONVEX else 1e-3  # a long step may jump to another stationary point
    np.testing.assert_allclose(CASES[name].prox(x - step * f.gradient(x), step), x, atol=1e-6)
