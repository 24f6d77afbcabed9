"""What the contract leaves out: long and extreme vectors, exact bounds, inputs and refusals."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastprox as fp
from fastprox.proximal.base import ENTRIES_PER_TASK
from fastprox.proximal.piecewise import pieces_of
from tests.proximal.catalogue import CASES, N, denoised, onto_simplex, pooled

LONG = 2 * ENTRIES_PER_TASK + 3
rng = np.random.default_rng(0)
SHAPES = {
    "noise": lambda n: rng.normal(size=n),
    "ramp": lambda n: np.linspace(-1, 1, n) ** 3,
    "ties": lambda n: rng.integers(-3, 4, n) / 3,
    "nearly equal": lambda n: 1 + 1e-13 * rng.normal(size=n),
    "many scales": lambda n: rng.normal(size=n) * 10.0 ** rng.integers(-200, 2, n),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n", [1, 2, 25, 3000])
def test_searching_operators_on_awkward_vectors(shape, n):
    v, weights = SHAPES[shape](n), np.linspace(0.5, 0, n)
    np.testing.assert_allclose(fp.SortedL1(weights).prox(v, 1.0), pooled(v, weights), atol=1e-12)
    np.testing.assert_allclose(fp.Simplex(3).prox(v, 1.0), onto_simplex(v, 3), atol=1e-12)
    for weight in (1e-3, 0.5, 20.0, 1e30):
        x = fp.TotalVariation(weight).prox(v, 1.0)
        # Optimality: the running sums of v - x are bounded, and at their bound where x jumps.
        running, jumps = np.cumsum(v - x), np.diff(x)
        assert abs(running[-1]) < 1e-10
        assert abs(running).max() <= weight + 1e-10
        moved = abs(jumps) > 1e-12
        np.testing.assert_allclose(running[:-1][moved], -weight * np.sign(jumps[moved]), atol=1e-10)


def test_total_variation_keeps_its_digits_under_an_offset():
    v = rng.integers(-99, 99, 40) / 64
    x = fp.TotalVariation(0.7).prox(v + 2.0**30, 1.0) - 2.0**30
    np.testing.assert_allclose(x, denoised(v, 0.7), atol=2.0**-22)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_norms_neither_overflow_nor_underflow(unit):
    v = rng.normal(size=N)
    for name in ("euclidean norm", "listed groups", "max norm", "sorted l1", "wide nuclear norm"):
        g = CASES[name].make()
        np.testing.assert_allclose(g.prox(unit * v, unit / 3) / unit, g.prox(v, 1 / 3), atol=1e-13)
        assert g.value(unit * v) / unit == pytest.approx(g.value(v))


def test_the_nuclear_norm_is_accurate_at_any_threshold():
    left, right = (np.linalg.qr(rng.normal(size=(6, 6)))[0] for _ in range(2))
    values = np.logspace(0, -12, 6)
    for threshold in (2, 1e-2, 1.1e-3, 1e-6, 1e-11):
        x = fp.NuclearNorm((6, 6)).prox((left * values @ right).ravel(), threshold)
        expected = left * (values - threshold).clip(0) @ right
        np.testing.assert_allclose(x, expected.ravel(), atol=1e-12)


def test_long_vectors_are_shared_among_cores_and_still_checked():
    v = rng.normal(size=LONG)
    norm = fp.EuclideanNorm(3)
    for g, expected in ((fp.Box(0, 1), v.clip(0, 1)), (norm, v * (1 - 3 / np.linalg.norm(v)))):
        np.testing.assert_allclose(g.prox(v, 1.0), expected, rtol=1e-13)
        with pytest.raises(ValueError, match=rf"infinity.*\[{LONG - 1}\]"):
            g.prox(np.r_[v[:-1], np.inf], 1.0)
    assert norm.value(v) == pytest.approx(3 * np.linalg.norm(v))
    assert norm.dual_scale(v) == pytest.approx(3 / np.linalg.norm(v))


@pytest.mark.parametrize("name", ["elastic net", "l1 ball", "half-space"])
def test_single_precision(name):
    g, v = CASES[name].make(), rng.normal(size=N).astype(np.float32)
    x = g.prox(v, 0.5)
    assert x.dtype == np.float32
    np.testing.assert_allclose(x, g.prox(v.astype(np.float64), 0.5), atol=1e-6)
    assert np.isfinite(g.value(g.prox(1e5 * v, 0.5)))


def test_conjugates_land_exactly_on_their_bounds():
    far = np.array([-1e3, 1e3]) * np.pi
    for g, bounds in (
        (fp.Hinge(0.002), [-0.002, 0]),
        (fp.L1(0.1), [-0.1, 0.1]),
        (fp.ElasticNet(0.1, 0), [-0.1, 0.1]),
        (fp.Huber(1, 0.1), [-0.1, 0.1]),
        (fp.Tilted(fp.L1(0.1), 0.3), [0.3 - 0.1, 0.3 + 0.1]),
        (fp.TotalVariation(0.1), [-0.1, 0.1]),
        (fp.SortedL1([0.3, 0.1]), [-0.1, 0.3]),
    ):
        v = far * [1, 2]
        assert fp.Conjugate(g).prox(v, 0.37).tolist() == bounds


def test_rules_keep_simple_terms_on_the_fast_routes():
    g = fp.Blocks([2 * fp.Translated(fp.L1(), 1.0), fp.Tilted(fp.NonNegative(), 3.0)], [2, 1])
    assert pieces_of(g) is not None
    assert g.prox([5, 0, 4], 1.0).tolist() == [3, 1, 1]


def test_the_three_ways_to_give_groups_agree():
    v = rng.normal(size=6)
    expected = fp.GroupNorm(2, [0.1, 0.5, 0.9]).prox(v, 1.0)
    for groups in ([0, 0, 5, 5, 7, 7], list("aabbcc"), [[1, 0], [2, 3], [4, 5]], np.arange(6) // 2):
        np.testing.assert_allclose(fp.GroupNorm(groups, [0.1, 0.5, 0.9]).prox(v, 1.0), expected)


def test_any_kind_of_vector_in_any_order_of_calls():
    g, v = fp.L1Ball(), np.array([3.0, -2.5, 0.0, 1.0])
    frozen = np.frombuffer(v.tobytes())
    swapped = v.astype(v.dtype.newbyteorder())
    for given in (v, v.tolist(), frozen, np.repeat(v, 2)[::2], v.astype(np.float32), swapped, v):
        assert g.prox(given, 1).tolist() == [0.75, -0.25, 0, 0]
        assert g.value(given) == np.inf
    assert g.prox([7], 1).tolist() == [1]


def test_threads_can_share_a_term():
    g, vectors = fp.TotalVariation(), rng.normal(size=(16, 20_000))
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda v: g.prox(v, 1.0), vectors))
    np.testing.assert_array_equal(together, [g.prox(v, 1.0) for v in vectors])


def test_terms_are_immutable():
    weights = np.ones(2)
    g = fp.L1(weights)
    weights[0] = 9
    with pytest.raises(AttributeError, match="weight cannot change: make a new L1"):
        g.weight = 2.0
    with pytest.raises(ValueError, match="read-only"):
        g.weight[0] = 2.0
    assert g.value([1, 1]) == 2


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: fp.ElasticNet([1, 2], [1, 2, 3]), "same shape.*l1"),
        (lambda: fp.ElasticNet(1, -1), "l2 must not be negative"),
        (lambda: fp.Box(1, 0), "lower is above upper"),
        (lambda: fp.Huber(delta=0), "delta must be positive"),
        (lambda: fp.L2Ball(-1), "radius must not be negative"),
        (lambda: fp.Simplex(np.nan), "total must be finite"),
        (lambda: fp.MaxNorm([1, 2]), "weight must be a number"),
        (lambda: fp.HalfSpace([0, 0]), "normal must not be zero"),
        (lambda: fp.SortedL1([1, 2]), "weights must never increase"),
        (lambda: fp.NuclearNorm(4), "shape must be a pair"),
        (lambda: fp.NuclearNorm((2, 2)).prox(np.ones(5), 1.0), r"v must have shape \(4,\)"),
        (lambda: fp.MCP(gamma=0), "gamma must be above 0"),
        (lambda: fp.SCAD(gamma=1), "gamma must be above 1"),
        (lambda: fp.GroupNorm([[0, 1], [1, 2]]), "no overlap"),
        (lambda: fp.GroupNorm([[0], [2]]), "none left out"),
        (lambda: fp.GroupNorm([[0], []]), "not empty"),
        (lambda: fp.GroupNorm([0, np.nan]), "groups contains NaN"),
        (lambda: fp.GroupNorm([0, 0, 1], [1, 2, 3]), "each of the 2 groups"),
        (lambda: fp.GroupNorm(2).prox(np.ones(5), 1.0), "do not divide x"),
        (lambda: fp.Conjugate(fp.L0()), "must be convex"),
        (lambda: -1 * fp.L1(), "factor must be positive"),
        (lambda: fp.Tilted(abs, 1), "g must be a proximable term"),
        (lambda: fp.Translated(fp.L1([1, 2]), [1, 2, 3]), "shift has length 3"),
        (lambda: fp.Blocks([fp.L1(), fp.Simplex()]), "sizes is needed"),
        (lambda: fp.Blocks([fp.L1([1, 2])], [3]), r"sizes\[0\] is 3"),
        (lambda: fp.L1().prox([1.0], 0.0), "step must be positive"),
        (lambda: fp.L1().prox([[1.0]], 1.0), "v must have 1 dimension"),
    ],
)
def test_refusals(make, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        make()
