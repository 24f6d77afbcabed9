"""The linear estimators beside their peers, on generated data of many kinds and sizes."""

import dataclasses
import functools
import itertools

import numpy as np
import pytest
import scipy.sparse as sp

from bench.linear_cases import Case
from bench.matrix_problems import SEED
from bench.peers import peer
from bench.test_linear import SOLVERS, alpha_max, by_columns, ours, race
from bench.timings import peak_megabytes

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore")]

SHAPES = {
    "dense": {"tiny": (100, 10), "usual": (2000, 100), "large": (20000, 100)},
    "sparse": {"tiny": (100, 100), "usual": (2000, 4000), "large": (20000, 40000)},
}
# The loss, the share of L1 in the penalty, and the peers on dense and on sparse data.
MODELS = {
    "Lasso": ("squared", 1.0, ("scikit-learn", "scikit-learn Gram"), ("scikit-learn", "celer")),
    "ElasticNet": ("squared", 0.5, ("scikit-learn", "scikit-learn Gram"), ("scikit-learn",)),
    "LogisticRegression": ("logistic", 0.0, ("Newton-Cholesky", "L-BFGS"), ("Newton-CG", "L-BFGS")),
    "LinearSVC": ("squared_hinge", 0.0, ("LIBLINEAR",), ("LIBLINEAR",)),
    "LinearSVC with the hinge": ("hinge", 0.0, ("LIBLINEAR",), ("LIBLINEAR",)),
}
ACCURACY = {"float64": 1e-6, "float32": 1e-4}
CELLS = list(itertools.product(SHAPES, SHAPES["dense"], ACCURACY, ("well", "badly")))
# In float32 a peer may never meet its own tolerance.
_MOST_ITERATIONS = 20_000


def has_intercept(model, cell):
    """With one, the peers' least squares takes half a minute on the largest sparse data."""
    return MODELS[model][0] != "squared" or cell[:2] != ("sparse", "large")


def name_of(cell):
    return ", ".join(cell) + " conditioned"


@functools.lru_cache(maxsize=1)
def generated(kind, size, dtype, conditioning):
    """Badly conditioned features differ in scale, and share a factor or follow Zipf's law."""
    rows, columns = SHAPES[kind][size]
    rng, bad = (
        np.random.default_rng([SEED, rows, columns, len(conditioning)]),
        conditioning == "badly",
    )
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
def judged(model, cell):
    """The problem in float64, and a lower bound on its optimum."""
    (X, y), (loss, l1_ratio, *_) = generated(*cell), MODELS[model]
    intercept, targets = has_intercept(model, cell), y if l1_ratio else np.sign(y)
    strength = alpha_max(X, y, intercept) / 20 if l1_ratio else 1 / len(y)
    case = Case(X.astype(np.float64), targets, loss, l1_ratio, strength, intercept)
    tol = 1e-10 if l1_ratio == 1 else 1e-15
    return case, case.lower_bound(lambda: ours(case, tol).fit(case.X, case.y))


@pytest.mark.parametrize(
    ("model", "cell", "solver"),
    [
        (model, cell, solver)
        for cell in CELLS
        for model, (_, _, dense, sparse) in MODELS.items()
        for solver in ("fastprox", *(dense if cell[0] == "dense" else sparse))
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(value),
)
def test_fit(measure, model, cell, solver):
    """Every solver gets the same array, by rows, as users have it."""
    X, (case, bound) = generated(*cell)[0], judged(model, cell)
    y = case.y.astype(X.dtype)

    def fit(tol):
        estimator = SOLVERS[solver](case, tol)
        if solver != "fastprox":
            estimator.max_iter = min(estimator.max_iter, _MOST_ITERATIONS)
        return estimator.fit(X, y)

    def is_accurate(fitted):
        found = np.float64(fitted.coef_), np.float64(fitted.intercept_)
        return case.objective(*found) <= bound * (1 + ACCURACY[X.dtype.name])

    notes = {"peak_mb": peak_megabytes(lambda: fit(1e-3))} if solver == "fastprox" else {}
    name = f"{model} fit: {name_of(cell)}"
    race(measure, name, solver, fit, is_accurate, budget=0.03, target=1, **notes)


@pytest.mark.parametrize("solver", ["fastprox", "scikit-learn"])
@pytest.mark.parametrize("cell", CELLS, ids="-".join)
def test_cross_validation(measure, cell, solver):
    """Three folds and 20 strengths, until every held-out error is right to 0.1%."""
    X, y = generated(*cell)
    X, y = by_columns(X), y.astype(X.dtype)
    intercept = has_intercept("Lasso", cell)
    alphas = alpha_max(X, y, intercept) * np.geomspace(1, 0.2, 20)
    settings = dict(alphas=alphas, cv=3, fit_intercept=intercept)
    library = peer("fastprox.estimators" if solver == "fastprox" else "sklearn.linear_model")
    judge = peer("sklearn.linear_model").LassoCV(**settings, tol=1e-7, max_iter=_MOST_ITERATIONS)
    if cell not in _errors:
        _errors[cell] = judge.fit(X.astype(np.float64), y.astype(np.float64)).mse_path_

    def fit(tol):
        return library.LassoCV(**settings, tol=tol, max_iter=_MOST_ITERATIONS).fit(X, y)

    def is_accurate(fitted):
        return np.allclose(fitted.mse_path_, _errors[cell], rtol=1e-3, atol=0)

    notes = {"peak_mb": peak_megabytes(lambda: fit(1e-3))} if solver == "fastprox" else {}
    name = f"LassoCV fit: {name_of(cell)}"
    race(measure, name, solver, fit, is_accurate, budget=0.03, target=1, **notes)


_errors = {}


@pytest.mark.parametrize("solver", ["fastprox", "scikit-learn"])
@pytest.mark.parametrize("model", ["Lasso", "LogisticRegression"])
@pytest.mark.parametrize("cell", [cell for cell in CELLS if cell[-1] == "well"], ids="-".join)
def test_predict(measure, model, cell, solver):
    X, case = generated(*cell)[0], judged(model, cell)[0]
    case = dataclasses.replace(case, strength=4 * case.strength)
    fitted = SOLVERS[solver](case, 1e-4).fit(X, case.y)
    predict = functools.partial(fitted.predict, X)
    name, peak = f"{model} predict: {name_of(cell)}", peak_megabytes(predict)
    found = measure(predict, name, solver, budget=0.03, target=1, peak_mb=peak)
    scores = X @ fitted.coef_.ravel() + fitted.intercept_
    expected = scores if case.loss == "squared" else np.sign(scores)
    assert np.isclose(found, expected, atol=1e-5).mean() > 0.999
