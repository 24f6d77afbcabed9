"""Task 2: races of the textbook methods on dual SVMs."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox.comparison import Comparison, compare
from fastprox.methods import (
    AcceleratedProximalGradient,
    CoordinateGradient,
    Method,
    ProximalGradient,
)
from fastprox.methods.accelerated_coordinate import AcceleratedCoordinateGradient
from fastprox.native import Array
from fastprox.study import problems
from fastprox.svm import DualSVM

#: The five that Task 2 asks for.
METHODS: dict[str, Method] = {
    "PG": ProximalGradient(),
    "APG (3)": AcceleratedProximalGradient(),
    "APG (4)": AcceleratedProximalGradient(momentum="strongly-convex"),
    "CG 1/L": CoordinateGradient("global"),
    "CG 1/Q_ii": CoordinateGradient("coordinate"),
}
EXTRA_METHODS: dict[str, Method] = {
    "APG restart": AcceleratedProximalGradient(restart=True),
    "ACG": AcceleratedCoordinateGradient(),
}
LARGE_SIZE = 5000


def _race(problem: DualSVM, methods: dict[str, Method], **settings: Any) -> dict[str, Any]:
    """A comparison, with the facts about its problem that the report quotes."""
    comparison: Comparison = compare(problem, methods, **settings)
    assert comparison.reference is not None and comparison.reference.x is not None
    nu, f = comparison.reference.x, problem.f
    diagonal: Any = f.coordinate_lipschitz
    at_zero, at_bound = int((nu == 0).sum()), int((nu == -1 / nu.size).sum())
    facts = {
        "size": nu.size,
        "lambda": problem.lam,
        "lipschitz": f.lipschitz,
        "mu": f.strong_convexity,
        "least_diagonal": diagonal.min(),
        "largest_diagonal": diagonal.max(),
        "dual": problem.objective(nu),
        "primal": problem.primal_objective(nu),
        "residual": problem.residual(nu),
        "norm": np.linalg.norm(nu),
        "split": [at_zero, at_bound, nu.size - at_zero - at_bound],
        "accuracy": np.mean(problem.decision_function(nu) * problem.signs > 0),
    }
    return {"comparison": comparison.to_dict(), "facts": facts}


def main_race() -> dict[str, Any]:
    """The assignment's problem, to a relative distance of 1e-10."""
    settings = {"seeds": 5, "tol": 1e-10, "record": 0.01, "title": "The study's SVM"}
    return _race(problems.svm_problem(), METHODS | EXTRA_METHODS, **settings)


def polynomial_race() -> dict[str, Any]:
    """Coordinate steps where the Q_ii differ, which they never do with the RBF kernel."""
    problem = DualSVM(*problems.svm_data(), 0.1, "poly", gamma=1.0, degree=3, coef0=1.0)
    methods = {
        "CG 1/L": METHODS["CG 1/L"],
        "CG 1/max Q_ii": CoordinateGradient(1 / np.asarray(problem.f.coordinate_lipschitz).max()),
        "CG 1/Q_ii": METHODS["CG 1/Q_ii"],
    }
    title = "The study's points, cubic kernel"
    return _race(problem, methods, seeds=5, tol=1e-6, max_time=2, title=title)


def _real_data_race(X: Array, y: Array, title: str) -> dict[str, Any]:
    spread = X.std(axis=0)
    X = (X - X.mean(axis=0))[:, spread > 0] / spread[spread > 0]
    problem = DualSVM(X, y, problems.LAMBDA, "rbf", gamma=1 / X.shape[1])
    return _race(problem, METHODS | EXTRA_METHODS, seeds=5, tol=1e-6, max_time=0.4, title=title)


def breast_cancer_race() -> dict[str, Any]:
    """The Wisconsin diagnostic set (Wolberg, Street and Mangasarian; UCI), standardised."""
    from sklearn.datasets import load_breast_cancer

    X, diagnosis = load_breast_cancer(return_X_y=True)
    return _real_data_race(X, diagnosis, title="Breast cancer")


def digits_race() -> dict[str, Any]:
    """Handwritten digits (Alpaydin and Kaynak; UCI), standardised."""
    from sklearn.datasets import load_digits

    X, digit = load_digits(return_X_y=True)
    return _real_data_race(X, digit < 5, title="Digits, 0 to 4 against 5 to 9")


def large_race() -> dict[str, Any]:
    """The study's recipe at a size where mu is numerically zero."""
    problem, title = problems.svm_problem(LARGE_SIZE), f"The study's recipe, N = {LARGE_SIZE}"
    return _race(problem, METHODS | EXTRA_METHODS, seeds=5, tol=1e-6, max_time=3, title=title)
