"""SVC's fit and predict across forms, precisions, sizes and conditioning, beside both peers."""

import functools
import itertools
import zlib
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp

from bench.matrix_problems import SEED
from bench.svm_cases import classifier, dual_objective
from bench.timings import peak_megabytes

pytestmark = pytest.mark.full

ROWS = {"tiny": 60, "usual": 600, "large": 6000}
SOLVERS = ("fastprox", "scikit-learn", "intelex")


class Cell(NamedTuple):
    form: str
    size: str
    dtype: str
    conditioning: str

    def __str__(self):
        return f"{self.form}, {self.size}, {self.dtype}, {self.conditioning} conditioned"


CELLS = [
    Cell(*choices)
    for choices in itertools.product(
        ("dense", "sparse"), ROWS, ("float64", "float32"), ("well", "badly")
    )
]


@functools.cache
def generate(cell):
    """Badly conditioned data have features of very different scales, and a large C."""
    rng, rows = np.random.default_rng([SEED, zlib.crc32(str(cell).encode())]), ROWS[cell.size]
    bad, columns = cell.conditioning == "badly", 30 if cell.form == "dense" else 1000
    scales = np.geomspace(1, 0.01 if bad else 1, columns)
    if cell.form == "dense":
        X = rng.standard_normal((rows, columns)) * scales
    else:
        X = sp.csr_matrix(sp.random(rows, columns, 0.015, rng=rng).multiply(scales))
    scores = X @ rng.standard_normal(columns)
    y = np.sin(scores / scores.std()) + 0.2 * rng.standard_normal(rows) > 0
    gamma = rows / (2 * (X.power(2) if sp.issparse(X) else X**2).sum())
    return X.astype(cell.dtype), y, dict(C=100 if bad else 1, gamma=float(gamma))


_MODELS = {}


def fitted(cell, solver):
    X, y, settings = generate(cell)
    if (cell, solver) not in _MODELS:
        _MODELS[cell, solver] = classifier(solver, **settings).fit(X, y)
    return _MODELS[cell, solver]


@functools.cache
def judged(cell, solver):
    X, y, settings = generate(cell)
    return dual_objective(fitted(cell, solver), X, y, gamma=settings["gamma"])


def timed(measure, action, function, cell, solver):
    notes = {"peak_mb": peak_megabytes(function)} if solver == "fastprox" else {}
    once = (lambda: None) if ROWS[cell.size] > 1000 else None
    case = f"SVC {action}: {cell}"
    return measure(function, case, solver, target=1, budget=0.05, warm_up=once, **notes)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("cell", CELLS, ids=str)
def test_fit(cell, solver, measure):
    X, y, settings = generate(cell)
    model = classifier(solver, **settings)
    _MODELS[cell, solver] = timed(measure, "fit", lambda: model.fit(X, y), cell, solver)
    ours = judged(cell, "fastprox")
    if solver == "fastprox":
        assert model.fit_status_ == 0
        assert model.dual_objective_[0] == pytest.approx(ours, rel=1e-9)
    else:  # in float32, a peer's alphas may be infeasible by enough to pass the optimum
        slack = 1e-10 if cell.dtype == "float64" else 1e-5
        assert ours * (1 - 1e-3) <= judged(cell, solver) <= ours * (1 + slack)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("cell", CELLS, ids=str)
def test_predict(cell, solver, measure):
    model, X = fitted(cell, solver), generate(cell)[0][:2000]
    labels = timed(measure, "predict", lambda: model.predict(X), cell, solver)
    other = fitted(cell, "scikit-learn" if solver == "fastprox" else "fastprox")
    assert np.mean(labels[:300] == other.predict(X[:300])) > 0.98
