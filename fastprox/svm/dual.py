"""The dual SVM, made from data."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastprox import checks
from fastprox.native import Array
from fastprox.problem import Problem
from fastprox.proximal import Conjugate, Hinge
from fastprox.smooth import Quadratic
from fastprox.smooth.dense_matrix import DenseMatrix


class DualSVM(Problem):
    """The dual of: minimise mean(max(0, 1 - y_i w'phi(x_i))) + lam |w|^2 / 2."""

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        lam: float,
        kernel: str = "rbf",
        *,
        gamma: float = 1.0,
        degree: int = 3,
        coef0: float = 0.0,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.lam = checks.positive(lam, "lam")
        self.kernel = checks.choice(kernel, "kernel", ("linear", "poly", "rbf", "precomputed"))
        self._settings = checks.positive(gamma, "gamma"), checks.whole(degree, "degree"), coef0
        self._X = checks.real_array(X, "X", ndim=2, dtype=np.float64).copy()
        self.classes, codes = np.unique(y, return_inverse=True)
        if len(self.classes) != 2:
            raise ValueError(f"y must hold two classes, got {len(self.classes)} class(es)")
        n = len(self._X)
        self.signs = checks.vector(2.0 * codes - 1, "y", n)
        entries = DenseMatrix.allocate(n, np.dtype(dtype))
        K = self._values(self._X)
        entries[:] = (K + K.T) * np.outer(self.signs, self.signs / (2 * self.lam))
        super().__init__(Quadratic(DenseMatrix(entries)), Conjugate(Hinge(1 / n)))

    def _values(self, Z: Array) -> Array:
        from scipy.spatial.distance import cdist

        gamma, degree, coef0 = self._settings
        if self.kernel == "rbf":
            return np.exp(-gamma * cdist(Z, self._X, "sqeuclidean"))
        if self.kernel == "precomputed":
            return Z
        products = Z @ self._X.T
        return products if self.kernel == "linear" else (gamma * products + coef0) ** degree

    def coefficients(self, nu: ArrayLike) -> Array:
        """The c for which w = sum of c_i phi(x_i)."""
        return -self.signs * checks.vector(nu, "nu", self.size) / self.lam

    def primal_solution(self, nu: ArrayLike) -> Array:
        """w = -X Y nu / lam, for the linear kernel."""
        if self.kernel != "linear":
            raise ValueError("w can be written out for the linear kernel only")
        return self.coefficients(nu) @ self._X

    def decision_function(self, nu: ArrayLike, X: Any = None) -> Array:
        """w'phi(x) for each row of X, by default the training data."""
        Z = self._X if X is None else checks.real_array(X, "X", ndim=2)
        return self._values(Z) @ self.coefficients(nu)

    def predict(self, nu: ArrayLike, X: Any = None) -> Array:
        """The label of each row of X, by default the training data."""
        return self.classes[(self.decision_function(nu, X) > 0).astype(np.intp)]

    def primal_objective(self, nu: ArrayLike) -> float:
        """The primal objective at the w that nu gives."""
        value, gradient = self.f.evaluate(checks.vector(nu, "nu", self.size, np.float64))
        return float(np.maximum(1 + gradient, 0).mean() + value)

    def gap(self, nu: ArrayLike) -> float:
        """The primal objective plus the dual's, which is zero at the solution."""
        return self.primal_objective(nu) + self.objective(nu)
