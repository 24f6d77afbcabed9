"""The linear estimators beside scikit-learn's, on generated data of many kinds and sizes."""

import dataclasses
import functools
import itertools
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

from bench.linear_cases import Case
from bench.test_linear import SOLVERS, alpha_max, ours, race

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore")]

SHAPES = {
    "dense": {"tiny": (100, 10), "usual": (2000, 100), "ten times": (20000, 100)},
    "sparse": {"tiny": (100, 100), "usual": (2000, 4000), "ten times": (20000, 40000)},
}
# The loss, whether the penalty is L1, and the fastest peer on dense and on sparse data.
MODELS = {
    "Lasso": ("squared", True, "scikit-learn", "scikit-learn"),
    "LogisticRegression": ("logistic", False, "Newton-Cholesky", "Newton-CG"),
    "LinearSVC": ("hinge", False, "LIBLINEAR", "LIBLINEAR"),
}
ACCURACY = {"float64": 1e-6, "float32": 1e-4}


@functools.lru_cache(maxsize=1)
def generated(kind, size, conditioning, dtype):
    """Badly conditioned features differ in scale, and share a factor or follow Zipf's law."""
    rows, columns = SHAPES[kind][size]
    rng, bad = np.random.default_rng([rows, columns, len(conditioning)]), conditioning == "bad"
    if kind == "dense":
        X = rng.standard_normal((rows, columns)) + bad * rng.standard_normal((rows, 1))
        X *= columns**-0.5
    else:
        drawn = rng.random(20 * rows)
        places = np.arange(rows).repeat(20), (columns**drawn - 1 if bad else columns * drawn)
        values = rng.random(20 * rows) / 2
        X = sp.csr_matrix((values, tuple(p.astype(np.int32) for p in places)), (rows, columns))
    signal = X @ (rng.standard_normal(columns) * (np.arange(columns) % 5 == 0))
    y = signal + 0.3 * signal.std() * rng.standard_normal(rows)
    if bad:
        X = X @ sp.diags(10 ** rng.uniform(-0.5, 0.5, columns))
    return (X if kind == "sparse" else np.ascontiguousarray(X)).astype(dtype), y - np.median(y)


@functools.lru_cache(maxsize=1)
def judged(model, *data):
    (X, y), (loss, sparse, *_) = generated(*data), MODELS[model]
    strength = alpha_max(X, y, True) / 20 if sparse else 1 / len(y)
    case = Case(X.astype(np.float64), y if sparse else np.sign(y), loss, sparse, strength, True)
    return (
        X,
        case,
        case.lower_bound(lambda: ours(case, 1e-10 if sparse else 1e-15).fit(case.X, case.y)),
    )


def peak_mb(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return round(peak / 1e6, 2)


def peer_of(model, kind):
    return MODELS[model][2 + (kind == "sparse")]


@pytest.mark.parametrize("side", ["fastprox", "peer"])
@pytest.mark.parametrize(
    ("model", "kind", "size", "conditioning", "dtype"),
    list(itertools.product(MODELS, SHAPES, SHAPES["dense"], ("good", "bad"), ACCURACY)),
)
def test_fit(measure, model, kind, size, conditioning, dtype, side):
    X, case, bound = judged(model, kind, size, conditioning, dtype)
    solver, y = peer_of(model, kind) if side == "peer" else side, case.y.astype(dtype)

    def fit(tol):
        return SOLVERS[solver](case, tol).fit(X, y)

    def is_accurate(fitted):
        found = np.float64(fitted.coef_), np.float64(fitted.intercept_)
        return case.objective(*found) <= bound * (1 + ACCURACY[dtype])

    name = f"{model} fit: {kind}, {size}, {dtype}, {conditioning} conditioning"
    race(measure, name, solver, fit, is_accurate, budget=0.03, peak_mb=peak_mb(lambda: fit(1e-3)))


@pytest.mark.parametrize("side", ["fastprox", "peer"])
@pytest.mark.parametrize(
    ("model", "kind", "size", "dtype"),
    list(itertools.product(list(MODELS)[:2], SHAPES, SHAPES["dense"], ACCURACY)),
)
def test_predict(measure, model, kind, size, dtype, side):
    (X, y), (loss, sparse, *_) = generated(kind, size, "good", dtype), MODELS[model]
    case = Case(X, y if sparse else np.sign(y), loss, sparse, 1 / len(y), True)
    if sparse:
        case = dataclasses.replace(case, strength=alpha_max(X, y, True) / 5)
    solver = "fastprox" if side == "fastprox" else peer_of(model, kind)
    fitted = SOLVERS[solver](case, 1e-6).fit(X, case.y)
    predict = functools.partial(fitted.predict, X)
    name, label = (
        f"{model} predict: {kind}, {size}, {dtype}",
        "scikit-learn" if side == "peer" else side,
    )
    found = measure(predict, name, label, budget=0.03, peak_mb=peak_mb(predict))
    scores = X @ fitted.coef_.ravel() + fitted.intercept_
    assert np.isclose(found, scores if sparse else np.sign(scores), atol=1e-5).mean() > 0.999
