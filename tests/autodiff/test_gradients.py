"""Each rule, each array function and random compositions, against finite differences of NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import erf, expit

import fastprox as fp
from fastprox.autodiff import functions, runner
from fastprox.autodiff.rules import RULES
from tests.autodiff.oracle import normal, verify


def positive(a):
    return a * a + 0.5


ELEMENTWISE = {
    "positive": lambda a, b: +a,
    "negative": lambda a, b: -a,
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: (a - b) * (2 - a),
    "multiply": lambda a, b: a * b * a,
    "divide": lambda a, b: a / positive(b) + 2 / positive(a),
    "square": lambda a, b: np.square(a) + b**3 + positive(a) ** -2 + b**0,
    "sqrt": lambda a, b: np.sqrt(positive(a)) + positive(b) ** 0.5,
    "power": lambda a, b: positive(a) ** np.tanh(b) + positive(b) ** 0.3 + 1.5**a,
    "exp": lambda a, b: np.exp(a / 2),
    "expm1": lambda a, b: np.expm1(a / 2),
    "log": lambda a, b: np.log(positive(a)),
    "log1p": lambda a, b: np.log1p(a * a),
    "logaddexp": lambda a, b: np.logaddexp(a, b),
    "expit": lambda a, b: expit(a),
    "tanh": lambda a, b: np.tanh(a),
    "sin": lambda a, b: np.sin(3 * a),
    "cos": lambda a, b: np.cos(3 * a),
    "arctan": lambda a, b: np.arctan(a),
    "erf": lambda a, b: erf(a),
    "absolute": lambda a, b: abs(a),
    "sign": lambda a, b: np.sign(a) * b,
    "maximum": lambda a, b: np.maximum(a, b) + np.maximum(0.1, b),
    "minimum": lambda a, b: np.minimum(a, b) + np.minimum(a, 0.1),
    "where": lambda a, b: np.where(a > b, a, 2 * b),
    "greater": lambda a, b: (a > b) * a + (a >= 0) * b,
    "less": lambda a, b: (a < b) * a + (a <= 0) * b,
    "equal": lambda a, b: (np.sign(a) == np.sign(b)) * a + (np.sign(a) != 1) * b,
}


def test_every_rule_with_a_derivative_is_listed():
    assert {name for name, rule in RULES.items() if rule.partials} <= ELEMENTWISE.keys()


@pytest.mark.parametrize("size", [1, 8, 19])
def test_each_rule(size):
    def function(p, x):
        pairs = zip(ELEMENTWISE.values(), p, strict=True)
        return np.stack([rule(a * x[0], b + x[1]).sum() for rule, (a, b) in pairs])

    params = normal(size, p=(len(ELEMENTWISE), 2, size), X=(2, 2, size))
    verify(function, list(params["p"]), params["X"], most=250)


def derived(p, x):
    a = p["A"] * x
    return np.stack(
        [
            np.sinh(a) + np.cosh(a) + np.tan(np.tanh(a)) + np.exp2(a) + np.fabs(a),
            np.log2(positive(a)) + np.log10(positive(a)) + np.reciprocal(positive(a)),
            np.clip(a, -0.5, p["v"] ** 2) + a.clip(min=0),
            np.where(((a > 0) & (x < 1)) | ~(a < -1), a, 0) + ((a > 0) + (x > 0)) * a,
            np.logical_xor(a > 0, np.logical_not(x > 0)) * a + (a > 0).astype(float) * a,
        ]
    )


def products(p, x):
    A, B, v = p["A"], p["B"], p["v"]
    return np.hstack(
        [
            A @ x,
            x @ B,
            v @ x,
            np.dot(A * x, B).ravel(),
            (B.T @ np.outer(x, v) @ A.T).ravel(),
            (np.stack([A, A * x]) @ B).sum(axis=(0, 1)),
            np.dot(A, np.stack([B, B * x[0]])).reshape(-1),
            x.dot(2.0) @ np.arange(x.size * 2.0).reshape(-1, 2) * v[0],
            np.linspace(1, 2, len(A)) @ A,
        ]
    )


def reductions(p, x):
    a = p["A"] * x
    return np.hstack(
        [
            *(a.sum(), a.sum(0), np.sum(a, axis=-1, keepdims=True)[:, 0], a.mean(), a.mean(1)),
            *(a.max(), a.max(0), np.max(a, axis=1), a.min(), np.min(p["B"], axis=0)),
            *(a.var(), a.std(1, ddof=1), np.linalg.norm(a), np.linalg.norm(a, axis=0)),
            *(np.logaddexp.reduce(a, axis=1), np.logaddexp.reduce(a[0]), sum(a), (a > 0).sum()),
        ]
    )


def arrangements(p, x):
    A, v = p["A"], p["v"] * x
    first, second = np.split(v, [2])
    pieces = [
        *(
            A[1, 2] * x,
            A[-1] * x,
            A[:, 1] * x[0],
            A[1:, ::2] * x[::2],
            v[::-1] * x,
            A.T * v[:, None],
        ),
        *(v[[0, 2, 2, -1]], A[[1, 0]][:, 1:4], (A * x)[[0, 1], [3, 1]], v[np.arange(len(x)) != 1]),
        *(A.reshape(-1)[2:9] * x[0], (A * x).reshape(len(x), -1) * v[:, None], (A * x).T.flatten()),
        *(np.concatenate([A, v[None], np.ones((1, len(x)))]), np.concatenate([A * x, A], axis=1)),
        *(np.stack([v, x], axis=-1), np.vstack([v, A]), np.roll(v, 2) * x, np.tile(first, 3)),
        *(second, np.broadcast_to(v, (2, len(x))), x[0] ** np.arange(4) * v[0], v[[1]]),
    ]
    return np.concatenate([np.tanh(piece) for piece in pieces], axis=None)


SCALE = np.array([0.5, -1.0, 2.0])


def loops_and_tied_weights(p, x):
    def cell(h, entry):
        return np.tanh(h @ p["B"] @ p["A"][: p["B"].shape[1]] / 4 + entry * p["v"])

    h = np.zeros_like(x)
    for entry, scale in zip(x[:3], SCALE, strict=True):
        h = cell(h, entry * scale)
        same = h
        h *= 0.5
        h = h + same
    return [h @ p["v"], h[0] * p["v"][1] * p["v"][1]]


@pytest.mark.parametrize(
    "function", [derived, products, reductions, arrangements, loops_and_tied_weights]
)
@pytest.mark.parametrize(("rows", "size"), [(4, 8), (5, 13)])
def test_array_functions(function, rows, size):
    params = normal(size, A=(rows, size), B=(size, 3), v=size, X=(3, size))
    X = params.pop("X")
    verify(function, params, X, predicts=size == 13, most=60)


def random_composition(seed):
    """A function of random operations on random shapes, its parameters, and samples."""
    rng = np.random.default_rng(seed)
    extents = rng.choice([1, 2, 3, 4, 7, 8, 9, 16, 21], 3)
    shapes = [(a, b) for a in extents for b in extents]
    params = [rng.standard_normal(shapes[i]) for i in rng.integers(9, size=4)]
    rules = [rule for name, rule in ELEMENTWISE.items() if name not in ("sign", "equal")]

    def function(p, x):
        choose = np.random.default_rng(seed).integers
        pool = [*p, x]

        def pick(suits=lambda shape: True):
            suitable = [v for a in pool for v in (a, a.T) if suits(v.shape)]
            return suitable[-1 - min(choose(len(suitable), size=2))]

        for _ in range(10):
            a, kind = pick(), choose(7)
            if kind <= 1:
                b = pick(lambda s, a=a: all(n in (m, 1) for n, m in zip(s, a.shape, strict=True)))
                # The shift keeps b off the kinks where it equals a.
                new = rules[choose(len(rules))](np.tanh(a) + 0.013, np.sin(b))
            elif kind <= 3:
                new = a @ pick(lambda s, a=a: s[0] == a.shape[1]) / a.shape[1]
            elif kind == 4:
                new = (np.sum, np.max, np.mean)[choose(3)](a, axis=choose(2), keepdims=True)
            elif kind == 5:
                new = np.concatenate([a, pick(lambda s, a=a: s[1] == a.shape[1])])[choose(2) :]
            else:
                new = (a[::-1], a[:, choose(a.shape[1]) :: 2], a.reshape(a.shape[::-1]))[choose(3)]
            pool.append(new)
        return np.stack([np.tanh(a).mean() * (1 + x[0, 0]) for a in pool[5:]])

    return function, params, rng.standard_normal((3, *shapes[rng.integers(9)]))


@pytest.mark.parametrize("seed", range(4))
def test_random_compositions(seed):
    verify(*random_composition(seed), most=30)


@pytest.mark.parametrize("transposed", [False, True])
def test_matrices_too_large_for_the_cache(transposed):
    def function(p, x):
        h = np.tanh(p["W"] @ x if transposed else x @ p["W"])
        return (np.sin(p["U"] @ h if transposed else h @ p["U"])).mean()

    shapes = {"W": (137, 150), "U": (150, 70)}
    params = normal(0, **{k: shape[::-1] if transposed else shape for k, shape in shapes.items()})
    X = np.maximum(normal(1, X=(2, 137))["X"], 0)  # rows are skipped where it is zero
    X[:, 32:64] = 0
    verify(function, {k: v / 10 for k, v in params.items()}, X, most=30)


def test_rows_that_a_relu_has_switched_off_are_skipped_without_effect():
    def function(p, x):
        h = fp.models.relu(x @ p["W"])
        g = np.maximum(h @ p["U"], 0)
        return fp.models.relu(g @ p["V"] + h[1:] @ p["V"][:36]) @ np.cos(np.arange(33)) + h @ h

    params = normal(0, W=(3, 37), U=(37, 70), V=(70, 33))
    verify(function, {k: v / 5 for k, v in params.items()}, normal(1, X=(2, 3))["X"], most=30)


def slopes(function, p, x):
    """The gradient of the sum of a function's outputs, by tiles and for one sample."""
    f = fp.ModelFit(fp.Model(function, np.array(p, float)), [x], [0.0], lambda value, y: value)
    run = fp.Run(fp.Problem(f), fp.StochasticGradient(1.0)).advance(1)
    assert_allclose(p - run.x, f.gradient(p), atol=1e-15)
    return f.gradient(p)


def test_kinks_share_the_slope_equally():
    def function(p, x):
        softplus = np.maximum(p[6], 0) + np.log1p(np.exp(-abs(p[6])))
        tied = np.max(p[3:6]) + np.linalg.norm(p[7:9])
        return abs(p[0]) + np.maximum(p[1], x) + np.minimum(p[2], p[2]) + tied + softplus

    expected = [0, 0.5, 1, 0.5, 0, 0.5, 0.5, 0, 0]
    assert_allclose(slopes(function, [0, 0, 1, 2, 1, 2, 0, 0, 0], 0.0), expected)


def test_infinities_that_do_not_reach_the_value_do_not_reach_the_gradient():
    def function(p, x):
        dropped = np.where(x > 0, p[0] * np.log(x) + np.sqrt(x - p[1]), 2 * p[0])
        product = np.where(x > 0, p[5:8] @ np.log(x + np.zeros(3)), 0)
        return dropped + np.sqrt(p[2] * x) + x ** p[3] + 1 / (1 + np.exp(p[4])) + product

    assert_allclose(slopes(function, [1, 1, 1, 2, 800, 1, 1, 1], 0.0), [2, 0, 0, 0, 0, 0, 0, 0])


def test_nan_is_not_hidden():
    def function(p, x):
        bad = np.log(p * x)
        extremes = [np.maximum(bad, 0), np.maximum(0, bad), np.minimum(0, bad), fp.models.relu(bad)]
        return np.stack([extreme[1] for extreme in extremes] + [bad.max(), bad.min()])

    assert np.isnan(fp.Model(function, [1.0, -1.0, 1.0]).predict([1.0])).all()


def test_the_checker_catches_a_planted_wrong_rule(monkeypatch):
    def fit():
        model = fp.Model(lambda p, x: np.tanh(p * x).sum(), np.linspace(0.1, 1, 120))
        return fp.ModelFit(model, [0.5, 1.0, -2.0], [1.0, 0.0, 1.0])

    assert fp.check_gradient(fit()).error < 1e-8
    runner._routine.cache_clear()
    with monkeypatch.context() as patch:
        patch.setitem(RULES, "tanh", RULES["tanh"]._replace(partials=lambda out, a: (out,)))
        check = fp.check_gradient(fit())
    runner._routine.cache_clear()
    assert not check
    assert check.error > 0.1


def test_the_checker_sees_each_coordinate_in_its_own_units():
    def term(factor):
        return fp.SmoothFunction(
            lambda x: x[0] ** 2 / 1e12 + np.exp(1e6 * x[1]),
            lambda x: [factor * 2 * x[0] / 1e12, 1e6 * np.exp(1e6 * x[1])],
        )

    assert fp.check_gradient(term(1.0), [1e6, 1e-6])
    assert not fp.check_gradient(term(1.001), [1e6, 1e-6])


def test_the_manual_lists_every_function(pytestconfig):
    page = (pytestconfig.rootpath / "docs/models.md").read_text()
    operators = {"add", "subtract", "multiply", "divide", "positive", "negative", "invert"}
    operators |= {"greater", "greater_equal", "less", "less_equal", "equal", "not_equal"}
    operators |= {"bitwise_and", "bitwise_or", "bitwise_xor"}
    names = {*functions.ELEMENTWISE, *functions.ON_ARRAYS} - operators
    assert {name for name in names if f"`{name}`" not in page} == set()
