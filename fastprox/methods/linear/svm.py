"""The linear support vector machine, as a problem for `solve`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks, losses
from fastprox.data_matrix import DataMatrix, checked_weights
from fastprox.native import Array
from fastprox.problem import Problem
from fastprox.proximal import Box
from fastprox.smooth.linear.svm_dual import SVMDual, stretch


class LinearSVM(Problem):
    """The dual of: minimise |w|^2 / 2 + C sum(sample_weight_i max(0, 1 - y_i (X[i] @ w + b))).

    x is alpha, with 0 <= alpha_i <= C sample_weight_i, in float64. Labels are +-1, or 0 and 1.
    With an `intercept_scaling` s above zero, b is the weight of a constant feature s, and so costs
    (b / s)^2 / 2. An `offset` is added to each sample's score. X is not copied.
    """

    f: SVMDual

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        C: float = 1.0,
        *,
        intercept_scaling: float = 0.0,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        data = DataMatrix.checked(X)
        labels = checks.vector(y, "y", data.shape[0], np.float64)
        signs = losses.SquaredHinge().targets(labels).copy()
        #: The upper bound on alpha: a number, or one for each sample.
        self.costs: Any = checks.positive(C, "C")
        if sample_weight is not None:
            self.costs = self.costs * checked_weights(sample_weight, "sample_weight", signs.size)
        scaling = checks.non_negative(intercept_scaling, "intercept_scaling")
        offset = offset if offset is None else checks.vector(offset, "offset", signs.size, float)
        super().__init__(SVMDual(data, signs, scaling**2, offset), Box(0.0, self.costs))

    def _primal(self, alpha: ArrayLike) -> tuple[Array, float]:
        """The primal point that the gap refers to, and its objective."""
        alpha = checks.vector(alpha, "alpha", self.size, np.float64)
        primal = self.f.primal(alpha)
        margins, half_square = self.f.margins(primal), self.f.half_square(primal)
        wanted = self.f.wanted
        value, factor = min(
            (t * t * half_square + float((self.costs * (wanted - t * margins).clip(0)).sum()), t)
            for t in (1.0, stretch(self.f.least_margin(margins)))
            if t < np.inf
        )
        return primal * factor, value

    def primal_solution(self, alpha: ArrayLike) -> tuple[Array, float]:
        """w and b. They are sum(alpha_i y_i x_i), stretched slightly if that meets every margin."""
        primal = self._primal(alpha)[0]
        return primal[:-1], float(primal[-1])

    def primal_objective(self, alpha: ArrayLike) -> float:
        """The primal objective at `primal_solution(alpha)`."""
        return self._primal(alpha)[1]
