"""What the linear estimators share: their penalty, their call of `solve`, and their scores."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from fastprox import checks
from fastprox.data_matrix import DataMatrix, is_sparse
from fastprox.estimators.base import has_no_names, prediction_data, seed_from
from fastprox.estimators.sparse_scores import sparse_scores
from fastprox.native import Array
from fastprox.proximal import Proximable
from fastprox.proximal.piecewise import Pieces, Piecewise
from fastprox.smooth.linear.design import Design


def flag(value: Any, name: str) -> bool:
    """True or False."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def fraction(value: Any, name: str) -> float:
    """A number from zero to one."""
    if not 0 <= (checked := checks.number(value, name)) <= 1:
        raise ValueError(f"{name} must be between 0 and 1, got {value}")
    return checked


def elastic_net(weights: Any, l1_ratio: float, positive: bool = False) -> Proximable:
    """The sum of weights * (l1_ratio |w| + (1 - l1_ratio) w^2 / 2), for w >= 0 if `positive`."""
    l1, lower = weights * l1_ratio, 0.0 if positive else -np.inf
    return Piecewise(Pieces(lower, left=-l1, right=l1, curvature=weights * (1 - l1_ratio)))


def scores(data: DataMatrix, coefficients: Array, intercepts: Any) -> Array:
    """X W' + b, with a column for each row of W."""
    dtype = np.result_type(data.dtype, coefficients.dtype)
    if not data.sparse:
        return data.unwrapped() @ coefficients.T + np.asarray(intercepts, dtype)
    design = Design(data, intercept=True, outputs=len(coefficients))
    x = np.append(coefficients, np.broadcast_to(intercepts, design.outputs)).astype(np.float64)
    return design.forward(x)[:, : data.shape[0]].T.astype(dtype, copy=False)


class LinearModel(BaseEstimator):
    """Base of the estimators that have `coef_` and `intercept_`."""

    coef_: Any
    intercept_: Any
    fit_intercept: bool
    max_iter: int | None
    penalty_weights: Any
    random_state: Any
    tol: float

    def _weights(self, features: int) -> Any:
        """The penalty's weight on each feature, or 1."""
        if self.penalty_weights is None:
            return 1.0
        weights = checks.vector(self.penalty_weights, "penalty_weights", features, np.float64)
        checks.non_negative(weights.min(), "penalty_weights")
        return weights

    def _options(self) -> dict[str, Any]:
        """Those of `solve`."""
        limit = None if self.max_iter is None else checks.whole(self.max_iter, "max_iter")
        return dict(
            tol=checks.non_negative(self.tol, "tol"),
            max_iterations=limit,
            seed=seed_from(self.random_state),
            progress=bool(getattr(self, "verbose", False)),
        )

    def _dense_coefficients(self) -> Array:
        return (
            self.coef_.toarray()
            if is_sparse(self.coef_)
            else np.array(self.coef_, copy=None, ndmin=2)
        )

    def _warm_starts(self, shape: tuple[int, int]) -> tuple[Array, Array] | None:
        """The last fit's coefficients and intercepts, if they are wanted and have this shape."""
        wanted = flag(getattr(self, "warm_start", False), "warm_start") and hasattr(self, "coef_")
        if not wanted or (coefficients := self._dense_coefficients()).shape != shape:
            return None
        intercepts = np.broadcast_to(self.intercept_, shape[:1])[:, None]
        return coefficients, intercepts[:, : int(self.fit_intercept)]

    def _scores(self, X: Any) -> Array:
        if getattr(X, "format", None) == "csr" and has_no_names(self, X) and hasattr(self, "coef_"):
            found = sparse_scores(X, self._dense_coefficients(), self.intercept_)
            if found is not None:
                return found
        data = prediction_data(self, X)
        if (coefficients := self._dense_coefficients()).shape[1] != data.shape[1]:
            raise ValueError(
                f"X has {data.shape[1]} features, but coef_ has {coefficients.shape[1]}"
            )
        return scores(data, coefficients, self.intercept_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
