"""Least squares with an L1 or elastic-net penalty."""

from __future__ import annotations

import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import check_array, column_or_1d

from fastprox import checks, losses, path
from fastprox.data_matrix import DataMatrix
from fastprox.estimators import base
from fastprox.estimators.linear import LinearModel, elastic_net, flag, fraction, scores
from fastprox.native import Array
from fastprox.problem import Problem
from fastprox.result import Result
from fastprox.smooth.linear import LinearFit
from fastprox.solve import solve

# scikit-learn halves the mean squared error, and `losses.Squared` does not.
_UNHALVED = 2.0


def _targets(y: Any, samples: int) -> Array:
    """In float64: a vector, or one column for each target."""
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiub"):
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    base.check_length(y, samples)
    return checks.real_array(y, "y", dtype=np.float64)


class _Regressor(RegressorMixin, LinearModel):
    positive: bool
    selection: str

    def _term(self, data: DataMatrix, y: Array, weights: Array | None) -> LinearFit:
        intercept = flag(self.fit_intercept, "fit_intercept")
        return LinearFit(data, y, losses.Squared(), intercept=intercept, sample_weight=weights)

    def _penalty(self, features: int, alpha: float, l1_ratio: float) -> Any:
        checks.choice(self.selection, "selection", ("cyclic", "random"))
        weights = _UNHALVED * alpha * self._weights(features)
        return elastic_net(weights, l1_ratio, flag(self.positive, "positive"))

    def _keep(self, fits: list[tuple[LinearFit, Result]]) -> None:
        coefficients, intercepts = zip(*(f.split(result.x) for f, result in fits), strict=True)
        gaps = [np.nan if result.gap is None else result.gap / _UNHALVED for _, result in fits]
        counts = [max(result.iterations, 1) for _, result in fits]
        if len(fits) == 1:
            self.coef_, self.intercept_ = coefficients[0], intercepts[0]
            self.dual_gap_, self.n_iter_ = gaps[0], counts[0]
        else:
            self.coef_, self.intercept_ = np.array(coefficients), np.array(intercepts)
            self.dual_gap_, self.n_iter_ = np.array(gaps), counts  # type: ignore[assignment]

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse array with a row for each target."""
        from scipy.sparse import csr_array

        return csr_array(np.atleast_2d(self.coef_))

    def predict(self, X: Any) -> Array:
        """X w + b."""
        predictions = self._scores(X)
        return predictions[:, 0] if self.coef_.ndim == 1 else predictions


class ElasticNet(_Regressor):
    """Minimises mean((y - Xw - b)^2) / 2 + alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2).

    The parameters are scikit-learn's. `tol` bounds the relative duality gap, and `penalty_weights`
    multiply each feature's share of the penalty. `precompute`, `copy_X` and `selection` do nothing.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int | None = None,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_weights: Any = None,
    ) -> None:
        base.keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a vector y, or to each column of y in turn."""
        data = base.training_data(self, X, y)
        (samples, features), options = data.shape, self._options()
        y, weights = _targets(y, samples), base.sample_weights(sample_weight, samples)
        alpha = checks.non_negative(self.alpha, "alpha")
        g = self._penalty(features, alpha, fraction(self.l1_ratio, "l1_ratio"))
        columns = y.reshape(samples, -1).T
        warm = self._warm_starts((len(columns), features))
        fits = []
        for column, x0 in zip(
            columns, np.hstack(warm) if warm else [None] * len(columns), strict=True
        ):
            f = self._term(data, column, weights)
            fits.append((f, solve(Problem(f, g), x0=x0, warn=False, **options)))
        self._keep(fits)
        if y.ndim == 2:
            self.intercept_ = np.atleast_1d(self.intercept_)
        base.warn_unless_converged(result for _, result in fits)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class Lasso(ElasticNet):
    """Minimises mean((y - Xw - b)^2) / 2 + alpha |w|_1. See `ElasticNet` for the parameters."""

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_weights: Any = None,
    ) -> None:
        base.keep_parameters(self, locals())


class LassoCV(_Regressor):
    """`Lasso` at the alpha with the least cross-validated squared error, found along paths.

    `alphas` are the candidates, or their count: then they fall from the least that makes w zero to
    `eps` times that. `n_jobs` does nothing, since each solve uses all cores.
    """

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int | None = None,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: Any = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_weights: Any = None,
    ) -> None:
        base.keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose alpha, and fit on all the data with it. `groups` go to the splitter."""
        data = base.training_data(self, X, y)
        (samples, features), options = data.shape, self._options() | {"progress": False}
        y = column_or_1d(_targets(y, samples), warn=True)
        weights = base.sample_weights(sample_weight, samples)
        f, g = self._term(data, y, weights), self._penalty(features, 1.0, 1.0)
        if isinstance(self.alphas, numbers.Integral):
            checks.whole(self.alphas, "alphas", 1)
        else:
            checks.non_negative(checks.vector(self.alphas, "alphas", None).min(), "alphas")
        alphas = path.strength_grid(
            f, g, self.alphas, fraction(checks.positive(self.eps, "eps"), "eps")
        )
        errors, failed = [], []
        for fold in check_cv(self.cv).split(X, y, groups):
            train, test = (np.arange(samples)[part] for part in fold)
            own, held_out = (None, None) if weights is None else (weights[train], weights[test])
            if held_out is not None and not held_out.any():
                raise ValueError("sample_weight is zero for every sample of a test fold")
            term, rest = self._term(data.take_rows(train), y[train], own), data.take_rows(test)
            results = list(path.follow(term, g, alphas, **options))
            failed += [result for result in results if not result.converged]
            residuals = scores(rest, *term.unstacked(np.array([result.x for result in results])))
            errors.append(np.average((residuals - y[test, None]) ** 2, axis=0, weights=held_out))
        self.alphas_, self.mse_path_ = alphas, np.array(errors).T
        self.alpha_ = alphas[self.mse_path_.mean(axis=1).argmin()]
        (result,) = path.follow(f, g, np.array([self.alpha_]), **self._options())
        self._keep([(f, result)])
        base.warn_unless_converged([*failed, result])
        return self
