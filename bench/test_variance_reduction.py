"""An epoch of SAGA, and of SG, on a linear model, beside scikit-learn's on the same objective."""

import functools
import warnings

import numpy as np
import pytest
from scipy import sparse

import fastprox as fp
from bench.peers import peer

EPOCHS = 10
full = pytest.mark.full


def generated(rows, columns, per_row=None, dtype=np.float64):
    """Rows of unit length. Sparse ones use their columns as unevenly as texts use words."""
    rng = np.random.default_rng(0)
    if per_row is None:
        X = rng.normal(size=(rows, columns)) / columns**0.5
    else:
        indices = rng.permutation(columns)[(columns ** rng.random(rows * per_row)).astype(int) - 1]
        starts = np.arange(0, rows * per_row + 1, per_row, dtype=np.int32)
        values = rng.choice([-1.0, 1.0], indices.size) / per_row**0.5
        X = sparse.csr_array((values, indices.astype(np.int32), starts), shape=(rows, columns))
        X.sum_duplicates()
    scores = X @ rng.normal(size=columns) + 0.5 * rng.normal(size=rows)
    return X.astype(dtype), scores.astype(dtype)


DATA = {
    "dense 10000 x 100": lambda: generated(10_000, 100),
    "sparse 10000 x 20000, 30 a row": lambda: generated(10_000, 20_000, 30),
    "dense 200 x 5": lambda: generated(200, 5),
    "dense 20000 x 10": lambda: generated(20_000, 10),
    "dense 5000 x 1000": lambda: generated(5_000, 1_000),
    "dense 10000 x 100 float32": lambda: generated(10_000, 100, dtype=np.float32),
    "sparse 10000 x 20000, 30 a row, float32": lambda: generated(10_000, 20_000, 30, np.float32),
    "sparse 100000 x 1000000, 20 a row": lambda: generated(100_000, 1_000_000, 20),
}
L1_SHARES = {"L2": 0.0, "L1": 1.0, "elastic net": 0.5}
# With L1, scikit-learn replays a coordinate's missed steps one by one, so the largest set has none.
SAGA_CASES = [
    pytest.param(name, penalty, marks=[full] * (k >= 2 or penalty != "L2"))
    for k, name in enumerate(DATA)
    for penalty in (L1_SHARES if k < len(DATA) - 1 else ["L2"])
]


@functools.lru_cache(maxsize=1)
def data(name):
    return DATA[name]()


def objective(X, y, loss, l1, l2, w):
    """In NumPy, apart from both solvers."""
    w = w.ravel().astype(np.float64)
    return np.mean(loss(X @ w, y)) + l1 * abs(w).sum() + l2 * (w @ w) / 2


def race(measure, case, solver, fits, judge, size, allowance):
    """Time one of the two fits. Ours must gain nearly as much as scikit-learn's, or more."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a fixed number of epochs did not converge
        w = measure(fits[solver], case, solver, per=EPOCHS, target=2, budget=0.15)
        gain = judge(np.zeros(size)) - judge(w)
        assert gain > 0
        if solver == "fastprox":
            assert gain >= (1 - allowance) * (judge(np.zeros(size)) - judge(fits["scikit-learn"]()))


@pytest.mark.parametrize("solver", ["fastprox", "scikit-learn"])
@pytest.mark.parametrize(("name", "penalty"), SAGA_CASES)
def test_saga(measure, name, penalty, solver):
    models = peer("sklearn.linear_model")
    X, scores = data(name)
    y, n, share, loss = np.sign(scores), len(scores), L1_SHARES[penalty], fp.losses.Logistic()
    l1, l2 = share / n, (1 - share) / n
    theirs = models.LogisticRegression(
        solver="saga", l1_ratio=share, fit_intercept=False, tol=0, max_iter=EPOCHS, random_state=0
    )

    def ours():
        # Its first pass, which fills the table, is timed but not counted as an epoch.
        problem = fp.Problem(fp.LinearFit(X, y, loss), fp.ElasticNet(l1, l2))
        return fp.Run(problem, fp.SAGA()).advance(EPOCHS * n).x

    fits = {"fastprox": ours, "scikit-learn": lambda: theirs.fit(X, y).coef_}
    judge = functools.partial(objective, X, y, loss, l1, l2)
    case = f"SAGA, an epoch of {penalty} logistic regression, {name}"
    race(measure, case, solver, fits, judge, X.shape[1], allowance=0.02)


@full
@pytest.mark.parametrize("solver", ["fastprox", "scikit-learn"])
@pytest.mark.parametrize("task", ["L2 logistic regression", "Lasso"])
@pytest.mark.parametrize("name", DATA)
def test_stochastic_gradient(measure, name, task, solver):
    models = peer("sklearn.linear_model")
    X, y = data(name)
    n, step = len(y), 0.05
    shared = {"fit_intercept": False, "tol": None, "max_iter": EPOCHS, "random_state": 0}
    shared |= {"learning_rate": "constant"}
    if task == "Lasso":  # scikit-learn halves the squares
        loss, l1, l2 = fp.losses.Squared(), 1 / n, 0.0
        theirs = models.SGDRegressor(penalty="l1", alpha=l1 / 2, eta0=2 * step, **shared)
    else:
        y, loss, l1, l2 = np.sign(y), fp.losses.Logistic(), 0.0, 1 / n
        theirs = models.SGDClassifier("log_loss", alpha=l2, eta0=step, **shared)

    def ours():
        problem = fp.Problem(fp.LinearFit(X, y, loss), fp.ElasticNet(l1, l2))
        return (
            fp.Run(problem, fp.StochasticGradient(step, sampling="shuffle")).advance(EPOCHS * n).x
        )

    fits = {"fastprox": ours, "scikit-learn": lambda: theirs.fit(X, y).coef_}
    judge = functools.partial(objective, X, y, loss, l1, l2)
    race(measure, f"SG, an epoch of {task}, {name}", solver, fits, judge, X.shape[1], allowance=0.1)
