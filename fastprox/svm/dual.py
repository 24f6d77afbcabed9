"""The dual SVM, made from data."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastprox import checks
from fastprox.data_matrix import DataMatrix, checked_weights
from fastprox.native import Array
from fastprox.native.sums import dot
from fastprox.problem import Problem
from fastprox.proximal import Conjugate, Hinge
from fastprox.proximal.box_hyperplane import BoxHyperplane
from fastprox.smooth import Quadratic
from fastprox.smooth.kernels import Gram, KernelFunction, KernelMatrix, StoredKernelMatrix, gram_of
from fastprox.smooth.matrix import SymmetricMatrix, indefinite
from fastprox.smooth.quadratic import check_definite
from fastprox.svm.expansion import Expansion

MEGABYTE = 2**20


class DualSVM(Problem):
    """The dual of: minimise mean(max(0, 1 - y_i (w'phi(x_i) + b))) + lam |w|^2 / 2.

    Its variable nu lies in [-1/N, 0]^N, and Q_ij = y_i K(x_i, x_j) y_j / lam. The later of the two
    labels counts as +1. b is zero unless `intercept`; LIBSVM's C is then 1 / (lam N).
    `sample_weight` makes the mean a weighted one.

    The kernel is "rbf", exp(-gamma |x - z|^2); "poly", (gamma x'z + coef0)^degree; "linear"; or
    "precomputed", where X is K itself. Q is stored if it fits in `cache_size` megabytes, unless
    `store` says otherwise. If it is not, rows are computed on demand, and a run keeps that many.
    """

    f: Quadratic

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        lam: float,
        kernel: str = "rbf",
        *,
        gamma: float | str = 1.0,
        degree: int = 3,
        coef0: float = 0.0,
        intercept: bool = False,
        sample_weight: ArrayLike | None = None,
        cache_size: float = 200,
        store: bool | None = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.lam = checks.positive(lam, "lam")
        budget = checks.positive(cache_size, "cache_size") * MEGABYTE
        if (precision := np.dtype(dtype)) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, got {precision}")
        data = DataMatrix.checked(X, "X", np.float64)
        n, self._features = data.shape
        self.kernel = KernelFunction.checked(kernel, gamma, degree, coef0, data)
        self.classes, signs = _two_classes(y, n)
        limits: float | Array = 1 / n
        if sample_weight is not None:
            weights = checked_weights(sample_weight, "sample_weight", n)
            if not (weights[signs > 0].any() and weights[signs < 0].any()):
                raise ValueError("sample_weight leaves one class only: the other's are all zero")
            limits = weights / weights.sum()
        if store is None:
            store = n * n * precision.itemsize <= budget
        given = kernel == "precomputed"
        if not (given and store):  # later changes to the caller's array must not reach the problem
            data = DataMatrix.checked(data.unwrapped().copy())
        self._data = None if given else data
        matrix = _matrix(gram_of(data, self.kernel), signs, self.lam, budget, precision, store)
        if given:
            check_definite(matrix)
        self.signs, self.has_intercept, self._limits = signs, bool(intercept), np.full(n, limits)
        if intercept:
            super().__init__(Quadratic(matrix, np.ones(n)), BoxHyperplane(-limits, 0.0, signs))
        else:
            super().__init__(Quadratic(matrix), Conjugate(Hinge(limits)))

    def coefficients(self, nu: ArrayLike) -> Array:
        """The c for which w is the sum of c_i phi(x_i)."""
        return -self.signs * self._checked(nu) / self.lam

    def primal_solution(self, nu: ArrayLike) -> Array:
        """w = -X'Y nu / lam, for the linear kernel."""
        if self._data is None or self.kernel.name != "linear":
            raise ValueError(
                f"w can be written out for the linear kernel only, not for {self.kernel.name!r}. "
                "Use coefficients or decision_function."
            )
        return self.coefficients(nu) @ self._data.unwrapped()

    def decision_function(self, nu: ArrayLike, X: Any = None) -> Array:
        """w'phi(x) + b for each row of X, by default the training data.

        With a precomputed kernel, a row of X holds the values against each training sample.
        """
        intercept = self.intercept(nu) if self.has_intercept else 0.0
        if X is None:
            return intercept - self.signs * (self.f.matrix @ self._checked(nu))
        data, weights = DataMatrix.checked(X, "X", np.float64), self.coefficients(nu)
        if data.shape[1] != self._features:
            raise ValueError(f"X must have {self._features} columns, got shape {data.shape}")
        if self._data is None:
            return data.unwrapped() @ weights + intercept
        support = np.flatnonzero(weights)
        vectors = self._data.unwrapped()[support]
        return Expansion(self.kernel, vectors, [weights[None, support]])(data)[0, 0] + intercept

    def predict(self, nu: ArrayLike, X: Any = None) -> Array:
        """The label of each row of X, by default the training data."""
        return self.classes[(self.decision_function(nu, X) > 0).astype(np.intp)]

    def intercept(self, nu: ArrayLike) -> float:
        """The b that is best for the w that nu gives. It is zero if the problem has none."""
        return self._best_intercept(self.f.matrix @ self._checked(nu))

    def primal_objective(self, nu: ArrayLike) -> float:
        """The primal objective at the w and b that nu gives."""
        nu = self._checked(nu)
        product = self.f.matrix @ nu
        return self._loss(product, self._best_intercept(product)) + dot(nu, product) / 2

    def gap(self, nu: ArrayLike) -> float:
        """The primal objective plus the dual's. It bounds how far each is from its optimum."""
        return self.primal_objective(nu) + self.objective(nu)

    def _checked(self, nu: ArrayLike) -> Array:
        return checks.vector(nu, "nu", self.size, np.float64)

    def _loss(self, product: Array, intercept: float) -> float:
        return dot(self._limits, np.maximum(1 + product - self.signs * intercept, 0.0))

    def _best_intercept(self, product: Array) -> float:
        """A weighted median of the intercepts that would put each sample on its margin."""
        if not self.has_intercept:
            return 0.0
        kinks = self.signs * (1 + product)
        order = np.argsort(kinks)
        # The loss falls at the rate `level` on the far left, and each kink passed adds its limit.
        passed, level = self._limits[order].cumsum(), self._limits[self.signs > 0].sum()
        rounding = 4 * np.finfo(np.float64).eps * kinks.size * level
        flat = np.searchsorted(passed, [level - rounding, level + rounding])
        return float(kinks[order[flat.clip(max=kinks.size - 1)]].mean())

    def __repr__(self) -> str:
        settings = f"lam={self.lam:g}, kernel={self.kernel.name!r}, intercept={self.has_intercept}"
        return f"DualSVM(size={self.size}, {settings})"


def _two_classes(y: ArrayLike, count: int) -> tuple[Array, Array]:
    """The two labels in order, and each sample's as minus one or one."""
    labels = np.asarray(y)
    if labels.shape != (count,):
        raise ValueError(f"y must have shape ({count},), like X's rows, got shape {labels.shape}")
    if labels.dtype.kind == "f":
        checks.real_array(labels, "y")
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise TypeError(f"y must hold labels of one kind, with none missing: {error}") from None
    if len(classes) == 1:
        raise ValueError(f"y must hold two classes, but has one class only: {classes[0]}")
    if len(classes) > 2:
        raise ValueError(f"y must hold two classes, got {len(classes)}. SVC takes more.")
    return classes, 2.0 * codes - 1


def _matrix(
    gram: Gram, signs: Array, lam: float, budget: float, dtype: np.dtype[Any], store: bool
) -> SymmetricMatrix:
    if gram.indefinite:
        raise indefinite(gram.indefinite)
    if not float(gram.diagonal.max()) / lam < float(np.finfo(dtype).max) / gram.size:
        raise ValueError(f"lam is too small for this kernel: Q overflows {dtype}")
    matrix = KernelMatrix(gram, signs, 1 / lam, budget, dtype)
    return StoredKernelMatrix(matrix) if store else matrix
